import base64
import io
import re

import numpy as np
import soundfile

from otoloop.pictures import new_figure
from otoloop.report import Report


def test_users_text_stays_text(tmp_path):
    text = '<b>"$body" & co</b>'
    report = Report(text)
    report.heading(text)
    report.text(text)
    report.table([text], [[text]])
    report.listing(text, text)
    report.figure(new_figure(1, 1), text)
    report.players({text: np.zeros(100, np.float32)}, 16_000)
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and page.count("&lt;b&gt;&quot;$body&quot; &amp; co") == 10


def test_a_loopback_report_stands_alone_and_is_safe_to_play(cli, tmp_path):
    howling = ["--config", "off", "--over-db", 10, "--seconds", 2, "--no-hasqi", "--no-picture"]
    assert not cli(
        "loopback", "speech", "--path", "free", *howling, "--report", "--out", tmp_path
    ).failed
    page = (tmp_path / "report.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "seed: 0" in page and "gain_db: 2" in page
    clips = re.findall(r'audio/flac;base64,(.*?)"', page)
    ideal, howl = (soundfile.read(io.BytesIO(base64.b64decode(clip)))[0] for clip in clips)
    assert 0.2 * ideal.std() < howl.std() < 1.2 * ideal.std() < 0.07
