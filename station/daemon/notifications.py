"""Datagrams from the daemon to programs on its own machine: systemd and `station doctor`."""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path


def get_doctor_address(directory: Path) -> str:
    """Return a name in Linux's abstract socket namespace, so that level reports cause no disk writes."""
    return f"\0chingolo-{hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:16]}"


def send_datagram(address: str, message: bytes) -> None:
    """Send to a Unix socket without blocking, whether or not it has a receiver."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(message, socket.MSG_DONTWAIT, address)


def has_receiver(address: str) -> bool:
    """Return whether a Unix datagram socket is bound to `address`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(address) == 0


def notify_systemd(state: str) -> None:
    """Send a state as sd_notify(3) does."""
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        send_datagram("\0" + address[1:] if address.startswith("@") else address, state.encode())
