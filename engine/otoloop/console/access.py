"""Who may ask: the holder of the token, at this server's own name, from its own page or none."""

import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

LOOPBACK = ("127.0.0.1", "localhost", "::1")
PAGE = "/page/"  # a script's imports carry no header and no query, so its path holds the token


@dataclass(frozen=True)
class Access:
    names: tuple[str, ...] = ()  # of this server, beside the loopback's and its own address
    token: str = field(default_factory=lambda: secrets.token_hex(16))

    def refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        """The status and the reason, unless it may pass."""
        hosts, origins = request.headers.getlist("host"), request.headers.getlist("origin")
        own = *LOOPBACK, *self.names, request.scope["server"][0]
        if len(hosts) != 1 or _name(hosts[0]) not in own:
            return 403, "The Host header names another server."
        if any(origin.lower() != f"http://{hosts[0].lower()}" for origin in origins):
            return 403, "Pages from elsewhere may not use the console."
        if not secrets.compare_digest(_token(request).encode(), self.token.encode()):
            return 401, "The token is missing or out of date. Use the address that otoloop printed."
        return None


def _name(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
        parts.port  # noqa: B018 (it raises unless the port is a number)
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


def _token(request: HTTPConnection) -> str:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return bearer.strip()
    path: str = request.scope["path"]
    if path.startswith(PAGE):
        return path.removeprefix(PAGE).partition("/")[0]
    return request.query_params.get("token", "")
