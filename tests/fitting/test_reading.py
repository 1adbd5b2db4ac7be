import json

import pytest

from otoloop import OtoloopError
from otoloop.fitting.sources import read_source

HZ = [500, 1000, 2000, 4000]
LEFT, RIGHT = [20, 30, 45, 60], [15, 25, 50, 70]
TALL = "frequency,left,right\n500,20,15\n1000,30,25\n2000,45,50\n4000,60,70\n"
LONG = list(zip("LLLLRRRR", HZ + HZ, LEFT + RIGHT, strict=True))

LAYOUTS = {
    "tall.csv": TALL,
    "reversed.csv": "Right (dB HL);Left (dB HL);Freq (kHz)\n70;60;4\n50;45;2\n25;30;1\n15;20;0,5",
    "units.txt": "Hz\tLE\tRE\n500 Hz\t20 dB\t15 dB\n1k\t30\t25\n2 kHz\t45\t50\n4,000\t60\t70",
    "wide.csv": "Audiogram of 3 May\n\near,250,500,1000,2000,4000,PTA\n"
    "R,,15,25,50,70,30\nL,-,20,30,45,60,32",
    "corner.csv": ",500,1k,2k,4k\nLeft ear,20,30,45,60\nRight ear,15,25,50,70",
    "across.csv": "Frequency (Hz),500,1000,2000,4000\nAS,20,30,45,60\nAD,15,25,50,70",
    "bone.csv": "Ear,Type,500,1000,2000,4000\nLeft,AC,20,30,45,60\n,BC,5,5,5,5\n"
    "Right,AC,15,25,50,70\n,BC,5,5,5,5",
    "columns.csv": "Hz,Left AC,Left BC,Right AC,Right UCL,Notes\n500,20,5,15,100,left ear wax\n"
    "1000,30,5,25,100,\n2000,45,5,50,100,bone fine\n4000,60,5,70,100,\nPTA,32,,30,,",
    "merged.csv": ",Right,,Left,\nHz,Air,Bone,Air,Bone\n500,15,5,20,5\n1000,25,5,30,5\n"
    "2000,50,5,45,5\n4000,70,5,60,5",
    "long.csv": "side,frequency_hz,threshold_db_hl\n"
    + "".join(f"{s},{f},{x}\n" for s, f, x in LONG),
    "row.csv": "id,age,L500,L1000,L2000,L4000,R500,R1000,R2000,R4000\n"
    "L7,71,20,30,45,60,15,25,50,70",
    "units_row.csv": TALL.replace("\n", "\nHz,dB,dB\n", 1),
    "exponent.csv": "ear,5E+02,1E+03,2E+03,4E+03\nL,20,30,45,60\nR,15,25,50,70",
    "spaces.txt": "freq  left  right\n500  20  15\n1000  30  25\n2000  45  50\n4000  60  70",
    "maps.yaml": "name: Ann\nage: 71\nleft: {500: 20, 1k: 30, 2 kHz: 45, 4000 Hz: 60}\n"
    "right: {500: 15, 1000: 25, 2000: 50, 4000: 70, 8000: null}",
    "lists.yaml": f"frequencies: {HZ}\nLeft: {LEFT}\nRight: {RIGHT}",
    "typed.yaml": "audiogram:\n  freq: 500 1000 2000 4000\n  left ear: 20 30 45 60\n"
    "  right ear: 15, 25, 50, 70",
    "air.yaml": f"frequencies: {HZ}\nair: {{left: {LEFT}, right: {RIGHT}}}\n"
    "bone: {left: [5, 5, 5, 5], right: [5, 5, 5, 5]}",
    "inner.yaml": f"left: {{frequencies: {HZ}, levels: {LEFT}}}\n"
    f"right: {{frequencies: {HZ}, thresholds: {RIGHT}}}",
    "by_hz.yaml": "".join(f"{HZ[i]}: {{L: {LEFT[i]}, R: {RIGHT[i]}}}\n" for i in range(4)),
    "records.json": json.dumps([{"ear": s, "hz": f, "threshold": x} for s, f, x in LONG]),
    "clarity.json": json.dumps(
        {"L0001": {"audiogram_cfs": HZ, "audiogram_levels_l": LEFT, "audiogram_levels_r": RIGHT}}
    ),
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="a.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_source(tmp_path / name, **options)

    return from_text


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_audiogram(read, name):
    ears = read(LAYOUTS[name], name).ears
    assert {side: [*c.frequencies_hz, *c.values_db] for side, c in ears.items()} == {
        "left": HZ + LEFT,
        "right": HZ + RIGHT,
    }


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("NR", "'NR' means no response"),
        ("no response", "means no response"),
        (">110", "means no response"),
        ("120+", "means no response"),
        ("666", "666 is a code"),
        ("888", "888 is a code"),
        ("4000", "looks like a frequency"),
        ("450", "450 dB HL is impossible"),
        ("-60", "A loss is a positive number"),
        ("1e999", "impossible"),
        ("6O", "'6O' is not a number"),
    ],
)
def test_a_bad_threshold_is_named_with_its_place(read, cell, message):
    with pytest.raises(OtoloopError, match=f"line 5, column 'left': .*{message}"):
        read(TALL.replace("60", cell))
    assert list(read(TALL.replace("60", cell), ear="right").ears) == ["right"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frequency,left\n20,500\n30,1000\n45,2000", "columns swapped"),
        ("frequency,left\n10,500\n15,1000\n20,2000", "columns swapped"),
        ("500,20,15\n1000,30,25\n2000,45,50", "no header"),
        (TALL + "1000,35,25", "both 30 and 35 at 1000 Hz"),
        (TALL.replace("1000", "1OOO"), "'1OOO' is not a frequency"),
        (TALL.replace("30,25", "30,5,25"), "column that has no heading"),
        (TALL.replace("left", "left dB SPL"), "not dB SPL"),
        (TALL.replace("right", "rihgt"), "rihgt"),
        ("frequency,left\n500,20\n1000,30", "Too few frequencies"),
        ("ear,500,1000,2000\nleft,1,2,3\nrihgt,1,2,3", "left ear or the right"),
        ("ear,50O,750,1000,2000\nleft,1,2,3,4", "mistyped"),
        ("ear,,500,1000,2000\nleft,5,5,10,15\nright,5,5,10,15", "has no frequency"),
        ("", "no table"),
    ],
)
def test_a_bad_table_is_refused(read, text, message):
    with pytest.raises(OtoloopError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left: [20, 30, 40]", "have no frequencies"),
        ("frequencies: [500, 1000, 2000]\nleft: [20, 30, 40, 50]", "4 values for 3 frequencies"),
        ("frequencies: [20, 30, 40]\nleft: [500, 1000, 2000]", "columns swapped"),
        ("left: {500: 20, 1000: true, 2000: 40}", "not a number"),
        ("left: {500: 20, 1000: [1, 2], 2000: 40}", "1000"),
        ("hello", "no values"),
    ],
)
def test_bad_yaml_is_refused(read, text, message):
    with pytest.raises(OtoloopError, match=message):
        read(text, "a.yaml")


def test_listeners_are_chosen_by_name_or_row(read):
    named = "ID,ear,500,1000,2000\nann,L,1,2,3\nAnn.,R,4,5,6\nBob,L,7,8,666\nBob,R,9,9,9"
    assert read(named, listener="ANN").ears["right"].values_db == (4, 5, 6)
    with pytest.raises(OtoloopError, match=r"2 listeners \(Ann., Bob\)"):
        read(named)
    with pytest.raises(OtoloopError, match="no listener 'cy'"):
        read(named, listener="cy")
    survey = "AUXU1K1R,AUXU500R,AUXU1K2R,AUXU2KR\n25,20,30,40\n35,30,888,50"
    assert read(survey, listener="2").ears["right"].values_db == (30, 35, 50)


def test_missing_frequencies_are_interpolated_by_octaves(read):
    ears = read("Hz,threshold\n500,20\n1000,\n2000,60", ear="both").ears
    assert ears["right"].at([250, 1000, 8000]) == pytest.approx([20, 40, 60])


def test_survey_rows_are_read_or_name_their_code(data):
    path = data / "audiograms" / "nhanes_2011_thresholds.csv"
    for row, line in list(enumerate(path.read_text().splitlines()))[1:20]:
        cells = line.split(",")
        if {"666", "888"} & {*cells[:2], *cells[3:10], *cells[11:]}:
            with pytest.raises(OtoloopError, match="is a code"):
                read_source(path, str(row))
        else:
            assert read_source(path, str(row)).ears["left"].values_db[-1] == float(cells[-1])


TARGETS = "frequency,50,65,80\n500,14,9,3\n1000,24,17,9\n4000,35,27,17\n"
TARGET_LAYOUTS = {
    "tall.csv": TARGETS,
    "named.csv": TARGETS.replace("50,65,80", "Left 50 dB SPL,L65,left_80"),
    "wide.csv": "Input (dB SPL),500,1000,4000\n80,3,9,17\n65,9,17,27\n50,14,24,35",
    "ears.csv": "ear,level,500,1k,4k\nleft,50 dB,14,24,35\n,65 dB,9,17,27\n,80 dB,3,9,17",
    "a.yaml": "hz: [500, 1000, 4000]\nleft: {50: [14, 24, 35], 65: [9, 17, 27], 80: [3, 9, 17]}",
}


@pytest.mark.parametrize("name", TARGET_LAYOUTS)
def test_target_tables(read, name):
    gains = read(TARGET_LAYOUTS[name], name).ears["left"].gains
    assert [gain.values_db for gain in gains] == [(14, 24, 35), (9, 17, 27), (3, 9, 17)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frequency,50,65,80\n500,54,62,70\n4000,60,68,75", "output levels and not gains"),
        (TARGETS.replace("50,65,80", "55,65,75"), "50, 65 or 80"),
        (TARGETS.replace("35", "666"), "666 cannot be a gain"),
        (TARGETS.replace("35", "53"), "come out softer"),
        ("frequency,50,65\n500,14,9\n4000,35,27", "gain at 80 dB SPL: none"),
    ],
)
def test_bad_targets_are_refused(read, text, message):
    with pytest.raises(OtoloopError, match=message):
        read(text, table=True)
