"""All that the routes share."""

from pathlib import Path

from otoloop.config import Config
from otoloop.console.aid import Aid
from otoloop.console.comparison import Comparison
from otoloop.console.fitter import Fitter
from otoloop.console.folder import Folder
from otoloop.console.hardware import Hardware
from otoloop.console.lanes import Lane
from otoloop.live.rig import Rig


class Console:
    """`config` and `rig` are for a real device, and `scene_config` is for the scene."""

    def __init__(
        self,
        aid: Aid,
        folder: Path,
        config: Config,
        rig: Rig,
        scene_config: Config | None = None,
        on_scene: bool = False,
    ) -> None:
        self.aid, self.folder = aid, Folder(folder)
        self.hardware = Hardware(aid, self.folder, config, rig, scene_config or config, on_scene)
        self.fitter = Fitter(aid, self.folder, self.hardware.restart)
        self.comparison = Comparison(aid, self.folder)
        self.revision = 0
        self.changes = Lane("changes")  # which take milliseconds
        self.work = Lane("work")  # which may take seconds, or restart the aid
        self.reading = Lane("reading")  # which changes nothing
        self.drawing = Lane("drawing")

    def close(self) -> None:
        for lane in (self.changes, self.work, self.reading, self.drawing):
            lane.close()
