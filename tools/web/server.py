"""Serve the application from background threads."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from waitress import wasyncore
from waitress.server import create_server

from station.core.errors import InputError
from station_tools.web.access import TOKEN_PARAMETER, create_token
from station_tools.web.application import create_application
from station_tools.web.workspace import Workspace

THREAD_COUNT = 8
MAX_REQUEST_BYTES = 1_000_000


@contextmanager
def serve_workspace(workspace: Workspace, host: str, port: int) -> Iterator[list[str]]:
    """Yield the application's URLs, which have a token unless `host` is loopback. Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"{host}:{port}: {cause}; choose another --host or --port") from None
    bound_host, bound_port, *_ = listener.getsockname()
    address = ipaddress.ip_address(bound_host)
    token = None if address.is_loopback else create_token()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid requests its images at once
    channels: dict[int, wasyncore.dispatcher] = {}
    server = create_server(
        create_application(workspace, token),
        map=channels,  # type: ignore[arg-type]
        sockets=[listener],
        threads=THREAD_COUNT,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    hosts = _list_network_addresses(family) if address.is_unspecified else [bound_host]
    query = f"?{TOKEN_PARAMETER}={token}" if token else ""
    try:
        yield [f"http://{f'[{name}]' if ':' in name else name}:{bound_port}/{query}" for name in hosts]
    finally:
        server.task_dispatcher.shutdown(timeout=1)
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))  # type: ignore[union-attr,arg-type]
        thread.join()


def _list_network_addresses(family: socket.AddressFamily) -> list[str]:
    """Return this machine's addresses, those that a phone can reach first."""
    statistics = psutil.net_if_stats()
    addresses = [
        ipaddress.ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == family and name in statistics and statistics[name].isup
    ]
    routable = (address for address in addresses if not address.is_link_local)
    return [str(address) for address in sorted(routable, key=lambda address: address.is_loopback)]
