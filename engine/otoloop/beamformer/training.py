"""A whole run of training, paced by the clock."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path

from otoloop.beamformer import weights
from otoloop.beamformer.trainer import Trainer
from otoloop.beamformer.weights import Layers, Weights

# All layouts first teach one network, and then each has a copy to itself.
TOGETHER = ("2x2", "1x2", "2x1", "2x2", "1x1", "2x1", "1x1")
TOGETHER_SHARE = 0.44
SHARES = {"2x2": 0.29, "2x1": 0.24, "1x2": 0.13, "1x1": 0.34}  # of the rest of the time
FIRST_RATE, PARTING_RATE, TUNING_RATE, LAST_RATE = 2.5e-3, 1.4e-3, 5e-4, 2e-5

Report = Callable[[str, dict[str, float]], None]


def run(
    trainer: Trainer, seconds: float, tuning: bool, report: Report, out: Path, credit: str
) -> None:
    if tuning:
        tuned = tune(trainer, weights.load(weights.SHIPPED), seconds, report)
        weights.save(out, tuned, weights.tuned_credit(credit))
    else:
        weights.save(out, train(trainer, seconds, report), credit)


def train(trainer: Trainer, seconds: float, report: Report) -> dict[str, Layers]:
    for step in _phase(trainer, TOGETHER, TOGETHER_SHARE * seconds, FIRST_RATE, PARTING_RATE):
        report(*step)
    shared, trained = copy.deepcopy((trainer.network.state_dict(), trainer.optimizer.moments)), {}
    for layout, share in SHARES.items():
        trainer.network.load_state_dict(shared[0])
        trainer.optimizer.moments = copy.deepcopy(shared[1])
        own_s = (1 - TOGETHER_SHARE) * share * seconds
        for step in _phase(trainer, [layout], own_s, PARTING_RATE, LAST_RATE):
            report(*step)
        trained[layout] = trainer.network.layers(layout)
    return trained


def tune(trainer: Trainer, start: Weights, seconds: float, report: Report) -> dict[str, Layers]:
    """Go on from weights that are trained already."""
    tuned = {}
    for layout, share in SHARES.items():
        trainer.network.take(layout, start[layout])
        trainer.optimizer.restart()
        for step in _phase(trainer, [layout], share * seconds, TUNING_RATE, LAST_RATE):
            report(*step)
        tuned[layout] = trainer.network.layers(layout)
    return tuned


def _phase(
    trainer: Trainer, layouts: Sequence[str], seconds: float, first_rate: float, last_rate: float
) -> Iterator[tuple[str, dict[str, float]]]:
    start = time.monotonic()
    for layout in cycle(layouts):
        done = (time.monotonic() - start) / seconds
        if done >= 1:
            return
        yield layout, trainer.step(layout, first_rate + (last_rate - first_rate) * done)
