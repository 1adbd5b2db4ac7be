"""Changes of state: for each, the state after it and the kernel commands that bring it about.

Values are plain data, so that a recording can store each change and a replay can repeat it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from otoloop.config import Config, load_config
from otoloop.config.canceller import Canceller
from otoloop.config.steps import COMPRESSOR
from otoloop.core.actions import ACTIONS, Ears
from otoloop.core.cancellers import Cancellers
from otoloop.core.chain import Chain, Slot, latency, plan_slots
from otoloop.core.commands import Command
from otoloop.core.delays import plan_delays
from otoloop.core.kernel import HOP, lib
from otoloop.core.probes import max_output_dbfs
from otoloop.core.state import State
from otoloop.errors import OtoloopError, nearest
from otoloop.settings import validated
from otoloop.units import from_db

DIP_MS = 10  # the kernel's fade, and a little more
NAMES = ("gain_db", "fitting", "stages", "program", "canceller", "delay_ms", "round_trip")

Plan = tuple[State, list[Command]]


class Planner:
    def __init__(self, cancellers: Cancellers, max_round_trip: int) -> None:
        self._cancellers, self._max_round_trip = cancellers, max_round_trip

    def plan(self, state: State, name: str, value: Any, ears: Ears) -> Plan:
        parameters = {} if name in NAMES else state.chain.parameters()
        if name not in NAMES and name not in parameters:
            hint = nearest(name, [*NAMES, *ACTIONS, *parameters])
            raise OtoloopError(f"'{name}' cannot be changed. {hint}")
        if len(ears) < state.config.ears and name in ("stages", "program", *parameters):
            raise OtoloopError(f"'{name}' is for both ears at once.")
        if name in parameters:
            return self._parameter(state, name, value)
        plan: Plan = getattr(self, name)(state, value, ears)
        if max_output_dbfs(*plan[0].configs) < max_output_dbfs(*state.configs):
            plan[1].extend(Command(lib.OTO_PLAY, ear) for ear in ears)  # a probe may be too loud
        return plan

    def gain_db(self, state: State, gain_db: Any, ears: Ears) -> Plan:
        """The flat gain. It falls within milliseconds, and rises at 60 dB a second."""
        config = state.config.updated({"forward.gain_db": gain_db})
        gain_db, chain = config.forward.gain_db, state.chain.kernel
        gains_db = tuple(gain_db if ear in ears else was for ear, was in enumerate(state.gains_db))
        config = config if len(set(gains_db)) == 1 else state.config
        commands = [Command(lib.OTO_SET_GAIN, ear, from_db(gain_db), chain) for ear in ears]
        return state.with_program(config=config, gains_db=gains_db), commands

    def fitting(self, state: State, keys: Any, ears: Ears) -> Plan:
        """A `fitting` section, or some of its keys, dotted. Gain rises at 60 dB a second."""
        old = state.config.fitting
        if old is None or not isinstance(keys, Mapping):
            raise OtoloopError(
                "To change a fitting, start the engine with one, and give keys such as"
                " {'left.gain_db': 20}."
            )
        new = state.config.updated({"fitting": keys}).fitting
        if new is None or list(new.ears) != list(old.ears):
            raise OtoloopError("A running engine keeps its ears. Start a new one to change them.")
        kept = {
            side: bands for ear, (side, bands) in enumerate(old.ears.items()) if ear not in ears
        }
        new = new.model_copy(update=kept)
        state = state.with_program(config=state.config.model_copy(update={"fitting": new}))
        if any(old.ears[s].frequencies_hz != new.ears[s].frequencies_hz for s in old.ears):
            return self._rebuild(state)
        index = state.chain.index(COMPRESSOR)
        was = state.chain.slots[index]
        slot = Slot.of(was.name, was.stage, replace(was.setup, config=state.config))
        retune = Command(lib.OTO_RETUNE_STAGE, like=slot.stage.create(slot.setup))
        return _adjust(state, index, slot, retune)

    def stages(self, state: State, steps: Any, ears: Ears) -> Plan:
        """Another list, or the same one, whose files are read again."""
        return self._rebuild(state.with_program(config=state.config.updated({"stages": steps})))

    def program(self, state: State, name: Any, ears: Ears) -> Plan:
        known = {each.lower(): each for each in state.programs}
        if str(name).lower() not in known:
            raise OtoloopError(f"There is no program '{name}'. {nearest(name, state.programs)}")
        was, state = state.config, replace(state, program=known[str(name).lower()])
        state, commands = self._rebuild(state)
        if state.config.limiter != was.limiter:
            ceiling, sustained = kernel_limits(state.config)
            commands += [Command(lib.OTO_SET_CEILING, ear, ceiling) for ear in ears]
            commands += [Command(lib.OTO_SET_SUSTAINED, ear, sustained) for ear in ears]
        if state.config.canceller != was.canceller and not self._cancellers.given:
            state, swaps = self._swap_cancellers(state, state.config.canceller, ears)
            commands += swaps
        return state, commands

    def canceller(self, state: State, choice: Any, ears: Ears) -> Plan:
        """A preset's canceller, or a `canceller` section. The gain is the caller's to lower."""
        if isinstance(choice, Mapping):
            settings = load_config("default", {"canceller": choice}).canceller
        else:
            settings = load_config(str(choice)).canceller
        return self._swap_cancellers(state, settings, ears)

    def delay_ms(self, state: State, delay_ms: Any, ears: Ears) -> Plan:
        """The input-to-output delay, of both ears and every program."""
        programs = {
            name: replace(program, config=program.config.updated({"forward.delay_ms": delay_ms}))
            for name, program in state.programs.items()
        }
        return self._retime(replace(state, programs=programs), state.delays.round_trip)

    def round_trip(self, state: State, samples: Any, ears: Ears) -> Plan:
        """The rig's delay, for both ears. The learned path moves with it."""
        if samples not in range(self._max_round_trip + 1):
            raise OtoloopError(f"The round trip must be from 0 to {self._max_round_trip} samples.")
        return self._retime(state, int(samples))

    def _parameter(self, state: State, name: str, value: Any) -> Plan:
        label, _, key = name.rpartition(".")
        index = state.chain.index(label)
        was = state.chain.slots[index]
        options = was.stage.model_dump() | {key: value}
        slot = Slot.of(label, validated(type(was.stage), options, f"'{label}'"), was.setup)
        value = getattr(slot.stage, key)
        steps = state.config.chain
        steps[label] = steps[label].model_copy(
            update={"options": steps[label].options | {key: value}}
        )
        config = state.config.model_copy(update={"stages": tuple(steps.values())})
        state = state.with_program(config=config)
        same_table = np.array_equal(slot.stage.table(slot.setup), was.stage.table(was.setup))
        if slot.shape != was.shape or not same_table:
            return self._rebuild(state)
        parameter = list(slot.stage.parameters()).index(key)
        return _adjust(
            state, index, slot, Command(lib.OTO_SET_PARAMETER, 0, value, parameter=parameter)
        )

    def _rebuild(self, state: State) -> Plan:
        """Crossfade to a new chain. One that needs more delay takes it from the padding."""
        slots = plan_slots(state.config)
        delay = max(state.delays.stage, latency(slots))
        chain = Chain.build(state.config, slots, state.gains_db, delay)
        jumps = delay > state.delays.stage
        switch = Command(lib.OTO_SET_CHAIN, value=jumps, pointer=chain.kernel)
        state = replace(state, chain=chain)
        if not jumps:
            return state, [switch]
        switch.hold = delay + state.config.samples(DIP_MS)  # until the sound has come through
        return self._retime(state, state.delays.round_trip, delay, switch)

    def _swap_cancellers(self, state: State, settings: Canceller, ears: Ears) -> Plan:
        config = state.config.model_copy(update={"canceller": settings})
        lead_room = max(0, state.delays.round_trip + min(0, state.delays.padding - HOP))
        swaps = [
            Command(lib.OTO_SET_CANCELLERS, ear, 0, self._cancellers.get(config, ear, lead_room))
            for ear in ears
        ]
        in_use = tuple(settings if e in ears else was for e, was in enumerate(state.cancellers))
        return replace(state, cancellers=in_use), _in_silence(state, swaps, ears)

    def _retime(self, state: State, round_trip: int, stage: int = 0, *also: Command) -> Plan:
        ears, stage = range(state.config.ears), max(stage, state.delays.stage)
        delays = plan_delays(state.config, round_trip, stage, self._cancellers.lead)
        moves = [Command(lib.OTO_SET_ROUND_TRIP, ear, round_trip) for ear in ears]
        moves += [Command(lib.OTO_SET_PADDING, ear, delays.padding) for ear in ears]
        return replace(state, delays=delays), _in_silence(state, [*moves, *also], ears)


def kernel_limits(config: Config) -> tuple[float, float]:
    """The ceiling, rounded down, and the sustained limit or 0."""
    sustained_dbfs = config.limiter.sustained_dbfs
    ceiling = np.nextafter(np.float32(from_db(config.limiter.ceiling_dbfs)), np.float32(0))
    return float(ceiling), 0 if sustained_dbfs is None else float(from_db(sustained_dbfs))


def _adjust(state: State, index: int, slot: Slot, command: Command) -> Plan:
    """Turn a running stage into `slot`'s by one command."""
    chain, ears = state.chain, range(state.config.ears)
    commands = [command, *(Command(lib.OTO_SET_PEAK_GAIN, e, slot.peak_gain(e)) for e in ears)]
    for each in commands:
        each.pointer, each.slot = chain.kernel, index
    slots = (*chain.slots[:index], slot, *chain.slots[index + 1 :])
    return replace(state, chain=replace(chain, slots=slots)), commands


def _in_silence(state: State, commands: list[Command], ears: Ears) -> list[Command]:
    """Hide a jump in a dip, long enough for what was already on its way out to be played."""
    down = [Command(lib.OTO_SET_DIP, ear, True) for ear in ears]
    down[-1].hold = state.config.samples(DIP_MS) + HOP + state.delays.forward
    return down + commands + [Command(lib.OTO_SET_DIP, ear, False) for ear in ears]
