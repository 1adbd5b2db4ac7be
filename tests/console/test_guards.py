"""What a request cannot do."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from console.consoles import console
from live.rigs import until
from otoloop.console import gate, lanes
from otoloop.console.access import Access

MUTE = {"name": "mute", "value": True}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with console(tmp_path_factory.mktemp("guards") / "folder") as client:
        yield client


def test_every_route_needs_the_token(client):
    described = client.send("GET", "/openapi.json").data["paths"]
    routes = [(method.upper(), path) for path, methods in described.items() for method in methods]
    routes += [("GET", path) for path in ("/", "/openapi.json", "/page/old/main.js", "/nothing")]
    assert len(routes) > 30
    for method, path in routes:
        for given in (None, "Bearer ", f"Bearer {client.address.token[:-1]}", "Bearer é"):
            assert client.send(method, path, None, {"Authorization": given}).code == 401, path
    assert Access().token != Access().token


def test_the_page_loads_with_its_token_alone_and_names_no_other_server(client):
    bare = {"Authorization": None}
    page = client.send("GET", f"/?token={client.address.token}", None, bare)
    assert "default-src 'self'" in page.headers["content-security-policy"]
    files = re.findall(r'(?:src|href)="(?!data:)([^"]+)', page.content.decode())
    assert {client.send("GET", file, None, bare).code for file in files} == {200}
    for name in ("../app.py", "..%2Fapp.py", "index.html"):
        assert client.send("GET", f"/page/{client.address.token}/{name}").code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.invalid"},
        {"Host": "127.0.0.1.elsewhere.invalid"},
        {"Host": "elsewhere.invalid@127.0.0.1"},
        {"Host": "localhost:x"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1"},  # another port is another origin
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(client, headers):
    assert client.send("POST", "/api/change", {"name": "gain_db", "value": 3}, headers).code == 403
    assert client.status()["set_gains_db"] == [10]
    assert client.send("GET", "/api/status", None, {"Origin": client.address.url}).code == 200


@pytest.mark.parametrize("name", ["stream", "sound"])
def test_sockets_are_guarded_alike_and_take_nothing_in(client, name):
    url = client.socket_url(name)
    for bad, origin in ((url[:-1], None), (url, "http://elsewhere.invalid")):
        with pytest.raises(InvalidStatus, match="403"), connect(bad, origin=origin, proxy=None):
            pass
    with connect(url, proxy=None) as stream, pytest.raises(ConnectionClosed, match="only sends"):
        stream.send("{}")
        while True:
            stream.recv(20)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("gain_db", value) for value in (91, -61, "loud", None, True, [1], float("nan"))],
        *[("mute", value) for value in ("no", None, 2)],
        *[
            (name, 0)
            for name in ("cap_db", "brake", "round_trip", "limiter.ceiling_dbfs", "\ud800")
        ],
        ("probe", {"duration_ms": 100, "level_dbfs": -1}),
        ("stages", ["mine.py"]),
        ("stages", [{"stage": "speech-in-noise", "weights": "private"}]),
        ("canceller", {"rule": "mine.py"}),
        ("canceller", {"start_path": "private"}),
        ("canceller", "mine.yaml"),
        ("fitting", "mine.yaml"),
        ("program", "mine.yaml"),
        ("mark", "x" * 1001),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_change_cannot_pass_a_limit_or_name_a_file(client, name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    (tmp_path / "mine.yaml").write_text("canceller: {rule: nlms}")
    (tmp_path / "private").write_text("")
    error = client.refusal("change", name=name, value=value)
    assert "names a file" in error or "private" not in str(value)
    assert not (tmp_path / "ran").exists()
    status = client.status()
    assert (status["set_gains_db"], status["canceller"], status["muted"]) == ([10], "kalman", False)


def test_a_device_is_chosen_without_limits_or_a_profile(client):
    for key in ("peak_db_spl", "uncalibrated_ceiling_dbfs", "calibration", "rig", "config"):
        assert key in client.refusal("rig/choose", device="any", **{key: 1})
    assert "rate_hz" in client.refusal("rig/choose", device="any", rate_hz=1)
    assert client.status()["state"] != "stopped"


def test_files_stay_inside_the_folder_and_none_is_replaced(client):
    outside = client.folder.parent / "outside.yaml"
    outside.write_text("mine")
    assert client.post("config", name="Müller (left)") == {"name": "Müller (left).yaml"}
    assert "already" in client.refusal("config", name="Müller (left).yaml")
    (client.folder / "link.yaml").symlink_to(outside)
    for name in ("../outside", str(outside), "a/b", "a\\b", ".hidden", "nul", "a\0", "link"):
        client.refusal("config", name=name)
    for route in ("recording/start", "path", "rig/measure"):
        client.refusal(route, name="../outside")
    for name in ("link.yaml", "..", "..%2Foutside.yaml", "..%5Coutside.yaml"):
        assert client.send("GET", f"/api/files/{name}").code in (400, 404)
    assert [file["name"] for file in client.get("files")["files"]] == ["Müller (left).yaml"]
    client.send("POST", "/api/audiogram/file?name=../../outside.yaml", b"left: {}")
    assert outside.read_text() == "mine"
    assert {file.name for file in client.folder.parent.iterdir()} == {"folder", "outside.yaml"}


def test_bodies_have_limits_and_a_bad_one_gets_a_reason(client):
    for path, most in (("change", gate.MOST_BYTES), ("audiogram/file", gate.MOST_UPLOAD_BYTES)):
        reply = client.send("POST", f"/api/{path}", b" " * (most + 1))
        assert reply.code == 413
        assert f"{most >> 10} kB" in reply.data["error"]
    for body in (b"{", b"[1]", b"\xff", b'{"value":' + b"[" * 20_000, b"", b'{"name": "mute"}'):
        reply = client.send("POST", "/api/change", body)
        assert reply.code == 400
        assert reply.data["error"]


def test_a_mute_passes_stuck_work_full_queues_and_stalled_clients(client, monkeypatch):
    """Nothing else can finish until the mute has, so this needs no clock."""
    monkeypatch.setattr(lanes, "MOST_WAITING", 3)
    release, served = threading.Event(), client.console
    address = "127.0.0.1", int(client.host.rpartition(":")[2])
    gain = "POST", "/api/change", {"name": "gain_db", "value": 10}
    with (
        connect(client.socket_url("stream"), max_queue=1, proxy=None, close_timeout=0),
        socket.create_connection(address) as stalled,
        ThreadPoolExecutor(3) as pool,
    ):
        stalled.sendall(
            f"POST /api/change?token={client.address.token} HTTP/1.1\r\nHost: localhost\r\n"
            "Content-Length: 99\r\n\r\n{".encode()
        )
        try:
            for lane in (served.changes, served.work, served.reading, served.drawing):
                lane._thread.submit(release.wait)
            waiting = [pool.submit(client.send, *gain) for _ in range(3)]
            until(lambda: served.changes._waiting == 3)
            assert client.send(*gain).code == 429
            with monkeypatch.context() as flooded:
                flooded.setattr(gate._Pace, "wait", None)  # so that any paced request fails
                assert client.send("POST", "/api/change", MUTE).data["sample"] > 0
            assert client.status()["muted"]
            assert not any(each.done() for each in waiting)
        finally:
            release.set()
    assert client.status()["timing"]["xruns"] == 0
    client.change("mute", False)
