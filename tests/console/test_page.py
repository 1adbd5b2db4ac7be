"""The page in a real browser. OTOLOOP_BROWSER names one, if `chromium` is not on the path."""

import os
import shutil
from contextlib import ExitStack

import pytest

from console.consoles import console
from live.rigs import lacking, until

QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
MARKUP = "<img src=x onerror=alert(1)>"
AID = {"microphones": 2, "programs": {MARKUP: {"like": "main", "stages": ["directional"]}}}
WATCH_PLAYBACK = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  window.played = Math.max(window.played ?? 0, ...this.buffer.getChannelData(0));
  start.call(this, when);
};"""


@pytest.fixture
def browser():
    program = shutil.which(os.environ.get("OTOLOOP_BROWSER", "chromium"))
    lacking(not program and "Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET]
        yield playwright.chromium.launch(executable_path=program, args=flags)


def test_a_first_visit(browser, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    page, faults, requested = browser.new_page(viewport={"width": 1280, "height": 720}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requested.append(request.url))

    def button(name):
        return page.get_by_role("button", name=name, exact=True).locator("visible=true").first

    def gain_db():
        ear = client.get("fitting")["ears"]["left"]
        return ear["gains_db"][1][ear["frequencies_hz"].index(1000)]

    with ExitStack() as stack:
        client = stack.enter_context(console(tmp_path, AID))
        page.add_init_script(WATCH_PLAYBACK)
        page.goto(str(client.address))
        page.wait_for_function(
            """() => Bokeh.index.roots.map((view) => view.model.renderers?.at(-1))
                .filter((line) => line?.data_source.data.x.length > 50).length === 2"""
        )
        button("Listen").click()
        page.wait_for_function("() => window.played > 0.001")

        # The space bar mutes wherever the focus is, and presses nothing else.
        page.get_by_role("switch", name="Telephone").focus()
        page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
        page.keyboard.press("Space")
        expect(page.locator(".holding")).to_contain_text("Muted")
        with page.expect_response("**/api/change"):
            page.keyboard.press("Space")  # a startled second press, as the clock stands still
        page.evaluate("delete performance.now")
        assert client.status()["muted"] and not client.status()["scene"]["telephone"]
        client.change("mute", False)

        gain = page.get_by_label("Gain, typed")
        gain.fill("500")
        gain.press("Enter")
        expect(page.locator(".slider .error")).to_contain_text("cannot be '500'")
        expect(gain).to_have_value("500")
        gain.fill("25")
        gain.press("Enter")
        page.get_by_role("switch", name="Canceller").click()
        expect(page.locator(".holding")).to_contain_text("With no canceller")

        page.get_by_role("link", name="Programs").click()
        button(MARKUP).click()
        page.get_by_role("slider", name="Spacing").press("End")
        until(lambda: client.status()["stages"][0]["parameters"]["spacing_mm"]["value"] == 30)
        assert not page.locator("main img").count()

        page.get_by_role("link", name="Fitting").first.click()
        table = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"Hz,Left\n500,20\n4000,40\n"}
        page.get_by_label("Audiogram file").set_input_files(table)
        expect(page.get_by_label("Left ear, 4000 Hz")).to_have_value("40")
        button("✕ Left").click()
        page.locator("svg.grid").first.click()
        expect(page.locator(".ear.left path")).to_have_count(3)
        button("Prescribe and apply").click()
        expect(page.get_by_text("SII")).to_be_visible()
        before = gain_db()
        page.get_by_role("slider", name="Gain at 1000 Hz").press("ArrowUp")
        until(lambda: gain_db() > before + 0.4)

        page.evaluate("sessionStorage.clear()")  # as in a second tab
        page.reload()
        expect(page.get_by_label("Left ear, 4000 Hz")).to_have_value("40")
        button("Undo").click()
        point = page.get_by_role("slider", name="Gain at 1000 Hz")
        expect(point).to_have_attribute("aria-valuenow", str(round(before)))

        page.get_by_role("link", name="Rig").click()
        button("Record").click()
        button("Stop recording").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="take-1").click()
        assert download.value.path().read_bytes()[:4] == b"PK\3\4"

        stack.close()
        expect(page.get_by_role("alert")).to_contain_text("No connection")
    assert not faults
    assert all(url.startswith(client.address.url) for url in requested)
