"""Serves a console on a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from otoloop.console.access import LOOPBACK, Access
from otoloop.console.app import make_app
from otoloop.console.console import Console
from otoloop.errors import OtoloopError

EVERYWHERE = ("0.0.0.0", "::")


@dataclass(frozen=True)
class Address:
    url: str
    token: str
    warning: str | None

    def __str__(self) -> str:
        return f"{self.url}/?token={self.token}"


def listen(host: str, port: int) -> socket.socket:
    """Call it before the sound starts, so that a port in use stops nothing."""
    try:
        if not host.strip():
            raise OSError(0, "that is no address")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise OtoloopError(f"Cannot listen on '{host}', port {port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or replies wait 40 ms
    return listener


@contextmanager
def serving(console: Console, listener: socket.socket, host: str) -> Iterator[Address]:
    name = socket.gethostname().lower() if host in EVERYWHERE else host.lower()
    access = Access((name,))
    settings = uvicorn.Config(
        make_app(console, access),
        log_config=None,
        log_level="error",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        ws_max_size=1024,
        ws_per_message_deflate=False,
        timeout_keep_alive=600,  # a listener may take their time between two trials
        timeout_graceful_shutdown=1,
    )
    settings.load()
    server = uvicorn.Server(settings)
    thread = threading.Thread(
        target=server.run, args=([listener],), name="otoloop server", daemon=True
    )
    url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
    exposed = "Other machines can reach the console, and nothing is encrypted. Trust the network."
    thread.start()
    try:
        yield Address(url, access.token, None if name in LOOPBACK else exposed)
    finally:
        console.aid.mute(True)  # which also ends a rig's probes
        server.should_exit = True
        thread.join()
        console.close()
