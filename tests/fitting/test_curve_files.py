"""Tables of a receiver's response, and of a listener's own ears."""

import pytest

from otoloop import OtoloopError
from otoloop.eardrum.reading import read_real_ear, read_response

HZ, DB = (250, 500, 1000, 2000, 4000, 8000), (-2.5, -1, 0, 6, 9.5, -4)


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "curve.csv").write_text(text, encoding="utf-8")
        return tmp_path / "curve.csv"

    return write


def rows(form, hz=HZ):
    return "".join(form.format(f, db + 100) + "\n" for f, db in zip(hz, DB, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "frequency,dB\n" + rows("{},{}"),
        rows("{} {} 45"),
        "* Measured today\n* Freq(Hz), SPL(dB), Phase(degrees)\n" + rows("{}, {}, -170"),
        "Frequency (kHz);Level (dB SPL)\n"
        + rows("{};{}", [f / 1000 for f in HZ]).replace(".", ","),
        "Hz\tdB\n" + rows("{:,}\t{}"),
        "Phase,Magnitude,Freq\n" + rows("3,{1},{0}"),
        "Hz,dB,status\n" + rows("{},{},checked"),
        "Hz,right,left\n" + rows("{},90,{}"),
        "Hz,250,500,1k,2k,4k,8k\nSPL," + ",".join(map(str, DB)),
    ],
)
def test_a_response_as_programs_save_it(file, text):
    curve = read_response(file(text))
    assert (curve.frequencies_hz, curve.values_db) == (HZ, DB)


def test_a_narrow_peak_among_many_points_is_kept(file):
    lines = "".join(f"{hz / 10},{12 * (hz == 31_234)}\n" for hz in range(2500, 60_001, 2))
    curve = read_response(file(lines))
    assert (curve.at(3123.4), curve.frequencies_hz[0], curve.frequencies_hz[-1]) == (12, 250, 6000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Hz,dB\n500,1\n1000,0\n2000,3\n", "from 250 to 6000"),
        ("Hz,dB\n250,0\n1000,0\n8000,0\n", "over an octave"),
        ("Hz,dB\n" + rows("{},{}").replace("97.5", "70"), "leaks"),
        ("Hz,Magnitude (linear)\n" + rows("{},{}"), "not in dB"),
        ("Hz,run 1 dB,run 2 dB\n" + rows("{0},{1},{1}"), "one column"),
        ("Hz,RECD\n" + rows("{},{}"), "--real-ear"),
        ("Hz,dB\n" + rows("{},{}") + "500,90\n", "two values"),
        ("Hz,dB\n" + rows("{},{}").replace("106", "loud"), "line 5"),
    ],
)
def test_a_doubtful_response_is_refused(file, text, cause):
    with pytest.raises(OtoloopError, match=cause):
        read_response(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "frequency,left RECD,right RECD,REUG\n500,4,5,2\n1000,8,,3\n4000,13,15,14\n",
        "Hz,500,1000,4000\nRECD L,4,8,13\nRECD R,5,-,15\nOpen ear gain,2,3,14\n",
        "Hz;RECD;;REUG\n;Left;Right;\n500;4;5;2\n1000;8;;3\n4000;13;15;14\n",
    ],
)
def test_real_ear_values_by_ear(file, text):
    section = read_real_ear(file(text))
    assert section["left"]["recd"] == {"frequencies_hz": [500, 1000, 4000], "values_db": [4, 8, 13]}
    assert section["right"]["recd"] == {"frequencies_hz": [500, 4000], "values_db": [5, 15]}
    assert section["reug"]["values_db"] == [2, 3, 14]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Hz,left,right\n500,30,30\n4000,30,30\n", "must say REUG"),
        ("Hz,REUG\n500,67\n4000,79\n", "level in dB SPL"),
        ("Hz,RECD\n500,-4\n4000,-13\n", "sign"),
        ("Hz,RECD\n3000,4\n4000,13\n", "1000 to 2000"),
    ],
)
def test_doubtful_real_ear_values_are_refused(file, text, cause):
    with pytest.raises(OtoloopError, match=cause):
        read_real_ear(file(text))
