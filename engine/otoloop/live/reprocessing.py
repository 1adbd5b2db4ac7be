"""Hears a recording through another aid."""

from collections.abc import Callable
from typing import Any

from otoloop.config import Config, load_config
from otoloop.core.engine import Engine
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.live.recorded import Recording
from otoloop.live.recording import CONFIG
from otoloop.outputs import Output
from otoloop.sound import create_sound, open_sound, read_blocks, resample_blocks


def reprocess(
    folder: PathLike,
    config: Config | PathLike,
    out: PathLike,
    progress: Callable[[float], None] = lambda fraction: None,
    *,
    overwrite: bool = False,
) -> tuple[float, str | None]:
    """Write what `config` makes of the recorded sound. The microphone signal holds the first aid's
    feedback, so it takes the cancelled one. Returns the seconds, and why they are not all."""
    recording = Recording.read(folder)
    inputs = [*recording.folder.rglob("*"), None if isinstance(config, Config) else config]
    output = Output("replay", [out], inputs=inputs, overwrite=overwrite)
    was = load_config(recording.folder / CONFIG)
    aid = _in_its_place(load_config(config), was, bool(recording.details.rig.get("calibration")))
    engine, columns = Engine(aid, aid.samples(2), fade_in=False), _columns(aid, was)
    with output, open_sound(recording.folder / "cancelled.wav") as sound:
        if sound.channels != was.channels:
            raise OtoloopError(f"{sound.name} does not have the channels of its {CONFIG}.")
        frames = sound.frames * aid.rate_hz // sound.samplerate
        with create_sound(output.draft(out), aid.rate_hz, (frames, aid.ears)) as file:
            for block in resample_blocks(read_blocks(sound), sound.samplerate, aid.rate_hz):
                file.write(engine.process(block[:, columns]))
                progress(engine.sample / frames)
        if engine.failed():
            raise OtoloopError(" ".join(engine.notes()))
        return sound.frames / sound.samplerate, recording.why_cut(sound.frames)


def _in_its_place(aid: Config, was: Config, calibrated: bool) -> Config:
    """Where it does not say, it has the recorded aid's rate and ears."""
    overrides: dict[str, Any] = {"canceller": {"rule": "off"}, "guard.enabled": False}
    if "rate_hz" not in aid.model_fields_set and not aid.fitting:
        overrides["rate_hz"] = was.rate_hz
    if "ears" not in aid.model_fields_set and not aid.fitting:
        overrides["ears"] = was.ears
    if calibrated:
        overrides["calibration"] = was.calibration.model_dump()
    kept = aid.model_dump(exclude_unset=True, exclude={"canceller", "programs"})
    return Config().updated(kept | overrides)


def _columns(aid: Config, was: Config) -> list[int]:
    if aid.microphones > was.microphones:
        raise OtoloopError(
            f"That aid takes {aid.microphones} microphones an ear, but the recording has"
            f" {was.microphones}."
        )
    ears = [1] if aid.fitting and list(aid.fitting.ears) == ["right"] else range(aid.ears)
    firsts = [min(ear, was.ears - 1) * was.microphones for ear in ears]
    return [first + microphone for first in firsts for microphone in range(aid.microphones)]
