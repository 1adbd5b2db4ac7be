"""Words for what kernels/dsp/microphones.c finds."""

from collections.abc import Mapping

METERS = ("left_fault", "right_fault", "left_mismatch_db", "right_mismatch_db")
FAULTS = (
    "",
    "The {ear} front microphone is dead or broken. The rear one has taken its place.",
    "The {ear} rear microphone is dead or broken, so the front one is used alone.",
    "The {ear} ear's microphones are dead.",
    "One {ear} microphone has its polarity inverted, so the front one is used alone.",
    "One ear's front and rear microphones are swapped, most likely the {ear} one's. Until that is"
    " put right, one is used alone.",
    "Talk reaches the {ear} microphones only from behind. If the talker is ahead, front and rear"
    " are swapped. Meanwhile one is used alone.",
)
MISMATCH_DB = 3


def notes(meters: Mapping[str, float]) -> list[str]:
    found = []
    for ear in ("left", "right"):
        fault, mismatch_db = int(meters[f"{ear}_fault"]), meters[f"{ear}_mismatch_db"]
        if fault:
            found.append(FAULTS[fault].format(ear=ear))
        elif abs(mismatch_db) > MISMATCH_DB:
            found.append(
                f"The {ear} microphones are badly matched: the rear one is"
                f" {'louder' if mismatch_db > 0 else 'quieter'}. Its level is being corrected."
            )
    return found
