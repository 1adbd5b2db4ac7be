import json

import pytest

from otoloop import OtoloopError
from otoloop.fitting.sources import read_source

HZ = [500, 1000, 2000, 4000]
LEFT, RIGHT = [20, 30, 45, 60], [15, 25, 50, 70]
TALL = "frequency,left,right\n500,20,15\n1000,30,25\n2000,45,50\n4000,60,70\n"
LONG = list(zip("LLLLRRRR", HZ + HZ, LEFT + RIGHT, strict=True))


def noah(*curves, more=""):
    text = '<HIMSAAudiometricStandard xmlns="http://www.himsa.com/Measurement/Audiogram">'
    for test, output, aided, levels in curves:
        points = "".join(
            f"<TonePoints><StimulusFrequency>{hz}</StimulusFrequency><StimulusLevel>{level}"
            "</StimulusLevel><TonePointStatus>Normal</TonePointStatus></TonePoints>"
            for hz, level in zip(HZ, levels, strict=True)
        )
        text += (
            f"<{test}><AudMeasurementConditions><StimulusSignalOutput>{output}"
            f"</StimulusSignalOutput><HearingInstrument_1_Condition>{aided}"
            f"</HearingInstrument_1_Condition>{more}</AudMeasurementConditions>{points}</{test}>"
        )
    return text + "</HIMSAAudiometricStandard>"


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
    "ears_below.csv": "Hz,500,,1k,,2k,,4k,\n,L,R,L,R,L,R,L,R\n,20,15,30,25,45,50,60,70",
    "pandas.csv": ",frequency,left,right\n"
    + "".join(f"{i},{HZ[i]},{LEFT[i]}.0,{RIGHT[i]}.0\n" for i in range(4)),
    "titled.csv": "Ann's audiogram, as measured in dB HL\nTester:,Dr Lee\nNR = no response\n"
    + TALL
    + "Signed on 3 May",
    "long_note.csv": TALL.replace("right", "right,notes").replace("25", '25,"tired,\nslow"'),
    "masked.csv": "ear,masked,Hz,level\nL,no,4000,40\n"
    + "".join(f"{s},{'yes' if (s, f) == ('L', 4000) else 'no'},{f},{x}\n" for s, f, x in LONG),
    "aided.csv": "ear,aided,500,1k,2k,4k\nL,0,20,30,45,60\nR,0,15,25,50,70\nL,1,5,5,5,5",
    "thousands.csv": 'ear,500,"1,000","2,000","4,000"\nL,20,30,45,60\nR,15,25,50,70',
    "both.csv": "Both ears\ndB HL,500,1k,2k,4k\nL,20,30,45,60\nR,15,25,50,70",
    "mixed.csv": "Ear/Frequency,500,1,2,4\nL,20,30,45,60\nR,15,25,50,70",
    "markdown.txt": TALL.replace(",", "|").replace("\n", "\n---|---|---\n", 1),
    "padded.csv": "R0500,R1000,R2000,R4000,L0500,L1000,L2000,L4000\n15,25,50,70,20,30,45,60",
    "nhanes.csv": "SEQN,RIAGENDR,AUXOTSPL,AUXU1K1R,AUXU500R,AUXU1K2R,AUXU2KR,AUXU4KR,AUXU1K1L,"
    "AUXU500L,AUXU2KL,AUXU4KL,AUXR4KL\n7.0,2,1,25,15,30,50,70,30,20,45,60,65",
    "noah.xml": noah(
        ("ToneThresholdAudiogram", "InsertPhoneLeft", "UnAided", LEFT),
        ("ToneThresholdAudiogram", "AirConductorRight", "Unknown", RIGHT),
        ("ToneThresholdAudiogram", "AirConductorLeft", "Aided", [5] * 4),
        ("ToneThresholdAudiogram", "BoneConductorLeft", "UnAided", [5] * 4),
        ("ToneThresholdAudiogram", "FreeFieldBinaural", "UnAided", [5] * 4),
        ("UncomfortableLevel", "AirConductorLeft", "UnAided", [100] * 4),
    ),
    "details.yaml": f"patient: {{name: Ann, age: 71}}\nunit: dB HL\nhz: {HZ}\nleft: {LEFT}\n"
    f"right: {RIGHT}\nucl: {{left: [99, 99, 99, 99]}}\nnotes: [tired, slow]",
    "pairs.json": json.dumps(
        {"L": [*zip(HZ, LEFT, strict=True)], "R": [*zip(HZ, RIGHT, strict=True)]}
    ),
    "by_ear.json": json.dumps(
        [{"ear": s, "frequencies": HZ, "thresholds": x} for s, x in (("L", LEFT), ("R", RIGHT))]
    ),
    "columns.json": json.dumps(
        dict(zip(("ear", "hz", "level"), zip(*LONG, strict=True), strict=True))
    ),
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
        ("NR", "left ear gave no response at 4000 Hz"),
        ("no response", "no response"),
        (">110", "no response"),
        ("120+", "no response"),
        ("666", "no response"),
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
        (TALL.replace("30,25", "30,5,25"), "line 3, column 'blank4'"),
        (TALL.replace("left", "left dB SPL"), "not dB SPL"),
        (TALL.replace("right", "rihgt"), "rihgt"),
        ("frequency,left\n500,20\n1000,30", "Too few frequencies"),
        ("ear,500,1000,2000\nleft,1,2,3\nrihgt,1,2,3", "'rihgt' is not understood"),
        ("ear,50O,750,1000,2000\nleft,1,2,3,4", "50O"),
        ("ear,,500,1000,2000\nleft,5,5,10,15\nright,5,5,10,15", "blank2"),
        ("", "no table"),
    ],
)
def test_a_bad_table_is_refused(read, text, message):
    with pytest.raises(OtoloopError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left: [20, 30, 40]", "for no frequencies"),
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
    with pytest.raises(OtoloopError, match=r"2 listeners \(ann, Bob\)"):
        read(named)
    with pytest.raises(OtoloopError, match="no listener 'cy'"):
        read(named, listener="cy")
    survey = "AUXU1K1R,AUXU500R,AUXU1K2R,AUXU2KR\n25,20,30,40\n35,30,888,50"
    assert read(survey, listener="2").ears["right"].values_db == (30, 35, 50)


ONE = "frequency,threshold\n500,20\n1000,30\n2000,45\n4000,60\n"
CURVE = ("ToneThresholdAudiogram", "AirConductorLeft", "UnAided", LEFT)


def with_column(text, name, *cells):
    header, *rows = text.split()
    return "\n".join(map(",".join, zip([header, *rows], [name, *cells], strict=True)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hz left right\n500 20 60\n1000    65\n2000 30 70", "line 3 is short"),
        ("Levels in dB SPL\n" + TALL, "not dB SPL"),
        (TALL + "# all values in dB(A)", "another unit"),
        (with_column(TALL, "unit", "", "dB SPL", "", ""), "not dB SPL"),
        (with_column(TALL, "unit", "phon", "", "", ""), "'phon' is not understood"),
        (TALL.replace("\n", "\n,dB SPL,dB SPL\n", 1), "not dB SPL"),
        ("Insertion gain\n" + TALL, "table of targets"),
        ("Bone conduction\n" + TALL, "not unaided air"),
        ("Aided thresholds of Ann\n" + TALL, "not unaided air"),
        (with_column(TALL, "notes", "", "UCL", "", ""), "not unaided air"),
        (with_column(TALL, "notes", "", "", "", "gave no response"), "but not where"),
        (TALL + "No response at 4 kHz", "but not where"),
        (with_column(TALL, "NR", "", "", "", "x"), "but not where"),
        (with_column(TALL, "right NR", "0", "0", "0", "1"), "right ear gave no response at 4000"),
        (with_column(ONE, "heard", "yes", "yes", "no", "yes"), "no response at 2000"),
        (with_column(ONE, "status", "", "NoResponse", "", ""), "no response at 1000"),
        (with_column(ONE, "status", "", "vibrotactile", "", ""), "vibrotactile"),
        (with_column(ONE, "at limit", "0", "0", "0", "1"), "--column 'at limit=ignore'"),
        ("Right ear\n" + ONE.replace("threshold", "left"), "disagrees"),
        ("Right ear\n" + ONE + "Left ear\nfrequency,threshold\n250,5", "disagrees"),
        ("Ann Smith (R)\n" + ONE, "--ear"),
        ("Hz,left 500,right\n1000,20,20\n2000,30,30", "two frequencies"),
        ("ear,500,1000,2000\n1,20,30,40\n2,25,35,45", "'1' is not understood"),
        ("ear,Hz,level\nL,500,5\nL,2000,5\n,1000,70\nR,500,70\nR,2000,70", "left ear or the right"),
        ("ear,person,500,1k,2k\nL,Ann,5,5,5\nR,Bob,9,9,9", "--listener"),
        ("id,L500,L1k,L2k\nAnn,5,,5\nAnn,,70,70", "Ann row 1, Ann row 2"),
        (noah(CURVE, more="<dBWeighting>SPL</dBWeighting>"), "not dB SPL"),
        (noah(CURVE).replace("Normal", "NoResponse", 1), "no response at 500"),
        (noah(CURVE)[:-9], "not valid XML"),
        ("<svg/>", "XML, but holds no Noah"),
    ],
)
def test_nothing_that_changes_a_meaning_is_passed_over(read, text, message):
    with pytest.raises(OtoloopError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("unit: dB SPL", "not dB SPL"),
        ("metadata: {scale: dB SPL}", "not dB SPL"),
        ("test: {unit: dB SPL}", "not dB SPL"),
        ("aided: true", "no values"),
        ("ear: right", "left ear or the right"),
        ("offset: 10", "'offset'"),
        ("no_response: [0, 0, 0, 1]", "no response at 4000"),
    ],
)
def test_nor_is_any_key(read, more, message):
    with pytest.raises(OtoloopError, match=message):
        read(f"hz: {HZ}\nleft: {LEFT}\n{more}", "a.yaml")


@pytest.mark.parametrize("title", ["Right ear", "# RE", "Ear:,Right", "Ann's right ear, 3 May"])
def test_a_title_may_name_the_ear(read, title):
    assert list(read(f"{title}\n{ONE}").ears) == ["right"]


def test_a_row_of_one_cell_is_a_title_unless_it_is_a_name(read):
    assert list(read("Hz,level,type\nRight ear\n500,5,AC\n2000,5,AC").ears) == ["right"]
    assert list(read("id,500,1k,2k\nR,,,\nAnn,5,5,5", listener="Ann").ears) == ["left"]


def test_options_settle_what_the_file_leaves_open(read):
    visits = TALL.replace("left,right", "before,after")
    assert list(read(visits, columns={"after": ""}).ears["left"].values_db) == RIGHT
    named = read(visits, columns={"before": "right", "after": "ignore"})
    assert list(named.ears["right"].values_db) == LEFT
    assert named.understood.endswith("a row for each frequency: the right ear.")
    coded = "ear,500,1000,2000\nsin,20,30,40"
    assert list(read(coded, columns={"sin": "left"}).ears) == ["left"]
    with pytest.raises(OtoloopError, match="nothing called 'lift'"):
        read(TALL, columns={"lift": "right"})
    unheard = TALL.replace("60", "NR")
    assert read(unheard, no_response=110).ears["left"].values_db == (20, 30, 45, 110)
    assert read(unheard, no_response="skip").ears["left"].values_db == (20, 30, 45)
    with pytest.raises(OtoloopError, match="--no-response: 130 dB HL is impossible"):
        read(unheard, no_response=130)


def test_a_row_number_counts_empty_rows(read):
    rows = "L500,L1k,L2k\n1,1,1\n,,\n\n4,4,4\n5,5,5"
    assert read(rows, listener="4").ears["left"].values_db == (4, 4, 4)


def test_a_noah_export_of_several_sessions(read):
    actions = "".join(
        f"<Action><ActionDate>{date}</ActionDate>{noah((*CURVE[:3], levels))}</Action>"
        for date, levels in (("2020-01-01", LEFT), ("2024-01-01", RIGHT))
    )
    text = f"<Export><Patient><LastName>Lee</LastName>{actions}</Patient></Export>"
    with pytest.raises(OtoloopError, match="Lee 2020-01-01, Lee 2024-01-01"):
        read(text, "a.xml")
    assert list(read(text, "a.xml", listener="2024-01-01").ears["left"].values_db) == RIGHT


def test_missing_frequencies_are_interpolated_by_octaves(read):
    ears = read("Hz,threshold\n500,20\n1000,\n2000,60", ear="both").ears
    assert ears["right"].at([250, 1000, 8000]) == pytest.approx([20, 40, 60])


def test_every_survey_row_gives_its_own_thresholds_or_names_its_code(data):
    path = data / "audiograms" / "nhanes_2011_thresholds.csv"
    for row, line in list(enumerate(path.read_text().splitlines()))[1:]:
        cells = [float(cell or "nan") for cell in line.split(",")]
        right, left = ([x[1], x[0], *x[3:]] for x in (cells[:8], cells[8:]))
        try:
            ears = read_source(path, str(row)).ears
        except OtoloopError as error:
            reasons = {666: "no response", 888: "could not obtain"}
            true = [reasons[x] for x in left + right if x in reasons]
            true += ["no listener"] * all(x != x for x in left + right)
            assert any(reason in str(error) for reason in true), row
        else:
            assert [x for ear in ears.values() for x in ear.values_db] == [
                x for x in left + right if x == x
            ]


def test_every_clarity_listener_is_chosen_by_name(data):
    path = data / "audiograms" / "clarity_listeners.json"
    everyone = json.loads(path.read_text())
    for name, own in everyone.items():
        assert list(read_source(everyone, name).ears["left"].values_db) == own["audiogram_levels_l"]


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


@pytest.mark.parametrize(
    ("level", "note", "is_read"),
    [(60, "tinnitus here", True), (100, "did not hear", False), (60, "add 10 dB", False)],
)
def test_a_note_that_may_change_its_row_is_refused(cli, tmp_path, level, note, is_read):
    (tmp_path / "a.csv").write_text(f"Hz,left,comment\n500,40,\n2000,55,\n4000,{level},{note}\n")
    outcome = cli("fit", tmp_path / "a.csv", "--json")
    assert outcome.failed != is_read and (is_read or note in outcome.err)
    assert not cli("fit", tmp_path / "a.csv", "--column", "comment=ignore").failed
