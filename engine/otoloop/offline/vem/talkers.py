"""Give a recording's turns to talkers, by place and by voice, and so count the talkers.

A beam search goes through the turns in order. Costs are negative log-likelihoods.
"""

from collections.abc import Sequence

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.turns import Turn
from otoloop.offline.vem.voices import Voices, joined

BEAM = 64
NEW_COST, EXPECTED_COST = 9.0, 6.0  # of one more talker, and of one whom the user has counted
DROP_COST = 0.14  # for each unit of a turn's evidence beyond chance, if it is given to nobody
SCATTER_CELLS, WIDEST_CELLS = 1.5, 20.0  # of the change of place between a talker's turns
UNSEEN_MOVES = (5.0, 1.5), (11.0, 10.0)  # a drift and a walk in silence: cost, cells a second
JUMP_COST = 30.0
SEATED_COST, SEATED_SHARE = -3.0, 0.7  # as good as a voice that fits; of their time, kept still
RISING_COST, SETTLED_S = 1.5, 6.0  # of moving unseen, for each second seen still, up to so many
OPPOSITE_MS, OPPOSITE_WEIGHT = 0.015, 2.5  # the depth of seats that are clearly in front and behind
STILL_CELLS = 2.5  # at the side, where cells are alike, a slow walk can pass for keeping still
SLOW = 0.5  # cells a second
SLACK_S = 0.3  # two parts of one turn may overlap by this much
WANDERING = 0.5  # people turn back, so past a second, distance grows as this power of the time
# A voice's frames are not independent. These turn its likeness into log odds, as fitted to speech.
VOICE_ODDS, VOICE_GAIN, VOICE_SCALE = 1.2, 1.7, 5.0


def assign(turns: Sequence[Turn], most: int, is_known: bool) -> list[list[Turn]]:
    """Each talker's turns, in order of time."""
    turns = sorted(turns, key=lambda turn: turn.times_s[0])
    if not turns:
        return []
    heard = joined([turn.voice for turn in turns])
    everyone = Voices(heard.pitches.sum(0, keepdims=True), heard.timbres.sum(0, keepdims=True))
    starts, ends = (np.array([(x.times_s[at], x.cells[at]) for x in turns]) for at in (0, -1))
    costs, latest = np.zeros(1), np.full((1, most), -1)  # [guess, talker]: their latest turns
    # Sums over each talker's turns so far: seconds, cells moved, seconds still, and then
    # their cells and depths.
    pasts = np.zeros((*latest.shape, 5))
    voices = Voices(*(np.zeros((most, *x.shape[1:])) for x in (heard.pitches, heard.timbres)))
    choices = []
    for index, turn in enumerate(turns):
        likeness = voices.likeness(turn.voice, everyone).reshape(latest.shape)
        seconds, moved, still_s, seats, depths_ms = np.moveaxis(pasts, -1, 0)
        is_still = turn.speed == 0
        speed = 0 if is_still and np.ptp(turn.cells) <= STILL_CELLS else turn.path_speed
        speeds = np.maximum(moved / (seconds + 1e-9), speed)
        is_seated = (still_s > SEATED_SHARE * seconds) & is_still
        seated_s = is_seated * np.minimum(still_s + np.ptp(turn.times_s), SETTLED_S)
        own = _moving_costs(ends[latest], speeds, RISING_COST * seated_s * (speeds < SLOW), turn)
        own -= VOICE_ODDS + VOICE_GAIN * np.arcsinh(likeness / VOICE_SCALE)
        # A voice varies more than a seat does, so it has no say about someone who keeps theirs,
        # or who goes on where a turn was cut.
        is_near = np.abs(seats / (still_s + 1e-9) - turn.cells[0]) <= SCATTER_CELLS
        goes_on = (np.abs(ends[latest] - starts[index]) <= (SLACK_S, SCATTER_CELLS)).all(-1)
        keeps_seat = is_near & (still_s > SEATED_SHARE * seconds)
        own[(keeps_seat | goes_on) & np.isfinite(own)] = SEATED_COST
        is_opposite = depths_ms / (still_s + 1e-9) * turn.depth_ms < -(OPPOSITE_MS**2)
        own += is_opposite * RISING_COST * OPPOSITE_WEIGHT * seated_s
        is_next = (latest < 0).cumsum(1) == 1
        new = np.where(is_next, EXPECTED_COST if is_known else NEW_COST, np.inf)
        dropped = np.full(len(costs), DROP_COST * (turn.evidence - turn.chance))
        costs += np.log1p((latest >= 0).sum(1))  # of guessing who is next
        totals = costs[:, None] + np.column_stack([np.where(latest < 0, new, own), dropped])
        guesses, talkers = np.unravel_index(totals.argsort(None), totals.shape)
        after = np.where(talkers[:, None] == np.arange(most), index, latest[guesses])
        # Guesses that differ only in the far past would fill the beam, so the best stands for them.
        best = np.sort(np.unique(np.sort(after), axis=0, return_index=True)[1])[:BEAM]
        best = best[np.isfinite(totals[guesses[best], talkers[best]])]
        guesses, talkers, latest = guesses[best], talkers[best], after[best]
        costs = totals[guesses, talkers]
        pasts = pasts[guesses]
        rates = np.array(
            [1, speed, is_still, is_still * turn.cells.mean(), is_still * turn.depth_ms]
        )
        pasts[latest == index] += np.ptp(turn.times_s) * rates
        voices = voices[(most * guesses[:, None] + np.arange(most)).ravel()]
        voices.pitches[(latest == index).ravel()] += turn.voice.pitches
        voices.timbres[(latest == index).ravel()] += turn.voice.timbres
        choices.append((guesses, talkers))

    given: list[list[Turn]] = [[] for _ in range(most + 1)]
    guess = 0
    for turn, (guesses, talkers) in zip(turns[::-1], choices[::-1], strict=True):
        given[talkers[guess]].append(turn)
        guess = guesses[guess]
    return [own[::-1] for own in given[:most] if own]


def _moving_costs(ends: Array, speeds: Array, rising: Array, turn: Turn) -> Array:
    """Of coming to a turn from ends[..., (time, cell)], at the speeds seen or at others."""
    gaps_s, distances = turn.times_s[0] - ends[..., 0], turn.cells[0] - ends[..., 1]

    spans_s = np.clip(gaps_s, 0, np.abs(gaps_s) ** WANDERING)

    def cost(speed: Array | float) -> Array:
        spread = np.minimum(SCATTER_CELLS + speed * spans_s, WIDEST_CELLS)
        return np.asarray((distances / spread) ** 2 / 2 + np.log(spread))

    costs = np.min(
        [cost(speeds), *(rising + extra + cost(speed) for extra, speed in UNSEEN_MOVES)], axis=0
    )
    return np.asarray(np.where(gaps_s > -SLACK_S, np.minimum(costs, JUMP_COST), np.inf))
