"""An MQTT broker inside this process, on loopback, for the demo."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from amqtt.broker import Broker

HOST = "127.0.0.1"


@contextmanager
def run_embedded_broker() -> Iterator[int]:
    """Run the broker in a background thread, and yield its TCP port."""
    for logger_name in ("amqtt", "asyncio"):  # both log a client that leaves mid-packet as an error
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    stop_event = threading.Event()
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=asyncio.run, args=[_serve_clients(listener, stop_event)])
        thread.start()
        try:
            yield port
        finally:
            stop_event.set()
            thread.join()


async def _serve_clients(listener: socket.socket, stop_event: threading.Event) -> None:
    # The listener is external because amqtt's own waits at shutdown until every connection is closed,
    # and amqtt never closes one that the client reset while a packet was being written.
    listeners = {"default": {"type": "external"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": listeners, "plugins": plugins})
    await broker.start()
    handle_client = partial(broker.stream_connected, listener_name="default")
    server = await asyncio.start_server(handle_client, sock=listener)
    await asyncio.to_thread(stop_event.wait)
    server.close()
    await broker.shutdown()
