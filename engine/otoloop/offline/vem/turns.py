"""Who is speaking where, in one piece: stretches of speech, not yet given to talkers."""

from dataclasses import dataclass

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Cues, vote_masks
from otoloop.offline.vem.depth import Depths
from otoloop.offline.vem.paths import Motion
from otoloop.offline.vem.search import Search
from otoloop.offline.vem.voices import Voices, voices_of

WINDOW_MS = 64
MOTION = Motion(3, top_speed=8, acceleration_cost=3, turn_cost=24, speed_cost=0.1)
START_COST, FRAME_COST = 20.0, 1.0  # of evidence: so a pause of 0.64 s ends a turn
EVIDENCE_KNEE = 5.0  # above it, a frame's evidence counts for ever less
NEW_EVIDENCE, EXPECTED_EVIDENCE = 0.35, 0.22  # a frame, for one more talker in a crowd
SILENCE_S = 1.5
SHORT_S = 0.5  # a turn this short says little of its speed
STILL_LOSS, STILL_SHARE = 3.0, 0.005  # the evidence that a talker who keeps still may forgo


@dataclass(frozen=True)
class Turn:
    times_s: Array  # [frame]
    cells: Array  # [frame]
    presence: Array  # [frame], from 0 to 1
    evidence: float  # along its cells
    if_still: Array  # [cell]: the evidence had the talker stayed there
    voice: Voices
    depth_ms: float
    chance: float  # the evidence that echoes and noise could give in as long a time

    @property
    def speed(self) -> float:
        """In cells a second, and 0 if the evidence is as good for keeping still."""
        return 0.0 if is_still(self.evidence, self.if_still) else self.path_speed

    @property
    def path_speed(self) -> float:
        return float(np.abs(np.diff(self.cells)).sum() / (np.ptp(self.times_s) + SHORT_S))


def is_still(evidence: float, if_still: Array) -> bool:
    return bool(evidence - if_still.max() < STILL_LOSS + STILL_SHARE * abs(evidence))


def find_turns(
    search: Search,
    is_crowded: bool,
    depths: Depths,
    times_s: Array,
    kept: Array,
    most: int,
    is_known: bool,
) -> list[Turn]:
    """Of up to `most` talkers at once. Frames that are not `kept` only lend their context."""
    cues = search.cues
    if is_crowded:
        needed = EXPECTED_EVIDENCE if is_known else NEW_EVIDENCE
        count = next((n for n in range(2, most) if search.unexplained(n) < needed), most)
        cells, presence = search.find(count)
        spans = None
    else:
        cells, spans = _layers(cues, most)
        presence = np.ones_like(cells)
    if not len(cells):
        return []
    votes = np.array([_claims(cues, row) for row in cells])
    masks, turns = vote_masks(votes), []
    for row, path in enumerate(cells):
        evidence = _compressed(cues.evidence(np.delete(votes, row, 0).max(0, initial=0)))
        along = evidence[np.arange(len(path)), np.rint(np.nan_to_num(path)).astype(int)]
        own = votes[row] * masks[row]
        whole = spans[row] if spans else _between_silences(along, cues.hop_s)
        for span in (part for uncut in whole for part in depths.split(own, uncut)):
            if len(frames := span.start + np.flatnonzero(kept[span])):
                voice = voices_of(masks[row, frames][None], cues.power[frames], cues.frequencies_hz)
                when = times_s[frames], path[frames], presence[row, frames]
                totals = float(along[frames].sum()), evidence[frames].sum(0)
                chance = 0 if is_crowded else cues.chance * len(frames)
                turns.append(Turn(*when, *totals, voice, depths.mean_ms(own, frames), chance))
    return turns


def _layers(cues: Cues, most: int) -> tuple[Array, list[list[slice]]]:
    """Each layer follows one voice at a time, in the votes that the layers before it leave.

    Returns cells[layer, frame], and each layer's spans, between which its cells are NaN.
    """
    cells, claimed = np.full((most, len(cues.power)), np.nan), np.zeros_like(cues.power)
    spans: list[list[slice]] = []
    for layer in cells:
        stretches = MOTION.best_stretches(_compressed(cues.left(claimed)) - FRAME_COST, START_COST)
        if not stretches:
            break
        spans.append([])
        for step, path in stretches:
            span = slice(step * MOTION.step_frames, (step + len(path)) * MOTION.step_frames)
            layer[span] = MOTION.by_frame(path, len(layer[span]))
            spans[-1].append(span)
        claimed = np.maximum(claimed, _claims(cues, layer))
    return cells[: len(spans)], spans


def _between_silences(evidence: Array, hop_s: float) -> list[slice]:
    """A whole path is only a guess through a long silence, so there it is cut."""
    from scipy.ndimage import find_objects, grey_opening, label

    is_silent = grey_opening(evidence < FRAME_COST, round(SILENCE_S / hop_s), mode="constant")
    return [span for (span,) in find_objects(label(~is_silent)[0])]


def _claims(cues: Cues, cells: Array) -> Array:
    return np.asarray(cues.along(np.nan_to_num(cells)) * np.isfinite(cells)[:, None])


def _compressed(evidence: Array) -> Array:
    return np.asarray(EVIDENCE_KNEE * np.log1p(np.maximum(evidence, 0) / EVIDENCE_KNEE))
