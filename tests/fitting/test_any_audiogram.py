"""Any audiogram, in any layout, gives its own thresholds or a refusal, and never other numbers."""

import json

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from otoloop import OtoloopError
from otoloop.fitting.sources import read_source

HZ = (250, 500, 1000, 2000, 4000, 8000)
SIDES = ("left", "right")
NAMES = ("Ann", "L0080", "P50", "R", "AD", "Left", "Max", "Bone", "500", "65", "2", "NR", "Zoë Å")
HARMLESS = {"age": "65", "sex": "F", "date": "2020-01-02", "notes": "tired", "left UCL": "100"}
UNKNOWN = {"visit": "2", "lfet": "45", "limit": "1", "": "50", "who": "Right"}

thresholds = st.one_of(*[st.integers(-2, 24).map(lambda x: 5 * x)] * 4, st.none())
ears = st.fixed_dictionaries(dict.fromkeys(HZ, thresholds))
people = st.dictionaries(
    st.sampled_from(NAMES),
    st.fixed_dictionaries(dict.fromkeys(SIDES, ears)),
    min_size=2,
    max_size=3,
)


def by_frequency(name, own):
    return [{"id": name, "Hz": hz, **{side: own[side][hz] for side in SIDES}} for hz in HZ]


def by_ear(name, own):
    return [{"id": name, "ear": side, **own[side]} for side in SIDES]


def by_threshold(name, own):
    return [{"id": name, "ear": s, "freq": hz, "level": own[s][hz]} for s in SIDES for hz in HZ]


def by_listener(name, own):
    return [{"id": name, **{f"{side[0]}{hz}": own[side][hz] for side in SIDES for hz in HZ}}]


def keyed(own):
    return own


def clarity(own):
    return {"audiogram_cfs": HZ} | {
        f"audiogram_levels_{s[0]}": [own[s][hz] for hz in HZ] for s in SIDES
    }


@settings(max_examples=150, phases=[Phase.generate])
@given(
    people,
    st.sampled_from([by_frequency, by_ear, by_threshold, by_listener, keyed, clarity]),
    st.sampled_from([",", ";", "\t", "   ", "json"]),
    st.sampled_from(["", "-", "n/a"]),
    st.sets(st.sampled_from([*HARMLESS, *HARMLESS, *UNKNOWN]), max_size=2).map(sorted),
    st.randoms(use_true_random=True),
)
def test_its_own_thresholds_or_a_refusal(
    tmp_path_factory, people, layout, mark, blank, more, random
):
    extra = {key: (HARMLESS | UNKNOWN)[key] for key in more}
    file = tmp_path_factory.getbasetemp() / "any.json"
    if layout in (keyed, clarity):
        mark, text = "json", json.dumps({name: layout(own) | extra for name, own in people.items()})
    else:
        rows = [row | extra for name, own in people.items() for row in layout(name, own)]
        keys, text = random.sample(list(rows[0]), len(rows[0])), json.dumps(rows)
        random.shuffle(rows)
    if mark != "json":
        lines = [keys, *([blank if row[key] is None else row[key] for key in keys] for row in rows)]
        file, text = file.with_suffix(".csv"), "\n".join(mark.join(map(str, x)) for x in lines)
    file.write_text(text, "utf-8")
    name = random.choice(list(people))
    wanted = {s: {hz: x for hz, x in people[name][s].items() if x is not None} for s in SIDES}
    try:
        found = read_source(file, name).ears
    except OtoloopError:
        spans = all(own and min(own) <= 1000 < max(own) for own in wanted.values())
        noted = "notes" in extra and any(x >= 90 for own in wanted.values() for x in own.values())
        unknown = extra.keys() & UNKNOWN
        assert not spans or mark == "   " or unknown or noted, "refused for no reason"
    else:
        got = {s: dict(zip(c.frequencies_hz, c.values_db, strict=True)) for s, c in found.items()}
        assert got == {side: own for side, own in wanted.items() if own}
