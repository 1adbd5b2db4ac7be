"""A console in this process, and a client for it."""

import http.client
import json
from contextlib import contextmanager
from types import SimpleNamespace

from otoloop import load_config
from otoloop.console.aid import Aid
from otoloop.console.console import Console
from otoloop.console.folder import Folder
from otoloop.console.server import listen, serving
from otoloop.live import Rig


class Client:
    def __init__(self, address, console):
        self.address, self.console, self.folder = address, console, console.folder.path
        self.host = address.url.removeprefix("http://")

    def send(self, method, path, body=None, headers=None):
        """A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.address.token}"} | (headers or {})
        body = json.dumps(body) if isinstance(body, dict) else body
        connection = http.client.HTTPConnection(self.host, timeout=120)
        try:
            connection.request(method, path, body, {k: v for k, v in headers.items() if v})
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        data = json.loads(content) if "json" in reply.getheader("content-type", "") else None
        return SimpleNamespace(code=reply.status, data=data, content=content, headers=reply.headers)

    def get(self, route):
        return self._data(self.send("GET", f"/api/{route}"))

    def post(self, route, /, **body):
        return self._data(self.send("POST", f"/api/{route}", body))

    def refusal(self, route, /, **body):
        reply = self.send("POST", f"/api/{route}", body)
        assert 400 <= reply.code < 500, reply.content
        return reply.data["error"]

    def change(self, name, value, **more):
        return self.post("change", name=name, value=value, **more)["sample"]

    def status(self):
        return self.get("status")

    def socket_url(self, name):
        return f"ws://{self.host}/api/{name}?token={self.address.token}"

    def _data(self, reply):
        assert reply.code == 200, reply.content
        return reply.data


@contextmanager
def console(folder, overrides=None, rig=None):
    """In the scene, unless it is given a rig."""
    config, aid = load_config("default", overrides), Aid()
    try:
        aid.start(config, rig)
        served = Console(aid, Folder(folder), config, rig or Rig())
        with listen("127.0.0.1", 0) as listener, serving(served, listener, "127.0.0.1") as address:
            yield Client(address, served)
    finally:
        aid.close()
