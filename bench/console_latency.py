"""How soon a change sent to the console is heard, alone and beside a flood.

python bench/console_latency.py [--page]

The console runs its default scene in this process, so that the engine's sample can be read as each
request is sent; the flood comes from another. With --page, Chromium's frame rate is measured too.
"""

import argparse
import asyncio
import http.client
import json
import multiprocessing
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from otoloop.console import scene
from otoloop.console.aid import Aid
from otoloop.console.console import Console
from otoloop.console.folder import Folder
from otoloop.console.server import listen, serving
from otoloop.live import Rig

CHANGES = {"mute": (True, False), "gain_db": (9, 10), "program": ("speech-in-noise", "main")}
CONNECTIONS, SOCKETS = 32, 8


def flood(port, token):
    """Connections that ask for the status without a pause, and sockets that never read."""
    from websockets.asyncio.client import connect

    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while True:
            writer.write(
                f"GET /api/status?token={token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
            await reader.readuntil(b'"revision"')

    async def run():
        url = f"ws://127.0.0.1:{port}/api/stream?token={token}"
        held = [await connect(url, max_queue=1, proxy=None) for _ in range(SOCKETS)]
        await asyncio.gather(*(ask() for _ in range(CONNECTIONS)), *(s.wait_closed() for s in held))

    asyncio.run(run())


def heard_ms(aid, port, token, name, repeats):
    """To the change's sample, and on through the engine's delay and the round trip."""
    connection, times, rng = (
        http.client.HTTPConnection("127.0.0.1", port),
        [],
        np.random.default_rng(0),
    )
    for repeat in range(repeats):
        time.sleep(rng.uniform(0.04, 0.05))
        body = json.dumps({"name": name, "value": CHANGES[name][repeat % 2]})
        sent = aid.session._driver.engine.sample
        connection.request("POST", f"/api/change?token={token}", body)
        sample = json.load(connection.getresponse())["sample"]
        times.append(1000 * (sample - sent) / aid.config.rate_hz)
    return np.array(times) + aid.session.status().delay.total_ms


def page_rate(address):
    from playwright.sync_api import sync_playwright

    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in quiet]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(str(address))
        page.wait_for_timeout(3000)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_s():
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        before = busy_s()
        frames = page.evaluate(f"""async () => {{
            let frames = 0;
            (await import("/page/{address.token}/state.js")).on("plots", () => frames++);
            await new Promise((done) => setTimeout(done, 10000));
            return frames;
        }}""")
        each_ms = 1000 * (busy_s() - before) / frames
    print(f"The page drew {frames / 10:.1f} frames a second, in {each_ms:.1f} ms of CPU each.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", action="store_true")
    parser.add_argument("--repeats", type=int, default=200)
    options, aid, config = parser.parse_args(), Aid(), scene.default_aid({})
    aid.start(config, None)
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        with serving(
            Console(aid, Folder(Path(folder)), config, Rig()), listener, "127.0.0.1"
        ) as address:
            if options.page:
                page_rate(address)
            print("| Change | Median (ms) | 99% (ms) | Worst (ms) |\n|---|---|---|---|")
            rows = [(name, name) for name in CHANGES] + [("mute", "mute, beside the flood")]
            flooder = multiprocessing.get_context("spawn").Process(
                target=flood, args=(port, address.token)
            )
            for name, label in rows:
                if label != name:
                    flooder.start()
                    time.sleep(5)
                figures = np.percentile(
                    heard_ms(aid, port, address.token, name, options.repeats), [50, 99, 100]
                )
                print(f"| {label} | {' | '.join(f'{ms:.1f}' for ms in figures)} |", flush=True)
            assert flooder.is_alive(), "the flood ended early"
            flooder.terminate()
    aid.close()


if __name__ == "__main__":
    main()
