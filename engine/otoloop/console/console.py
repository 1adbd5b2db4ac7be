"""All that the routes share."""

from otoloop.config import Config
from otoloop.console.aid import Aid
from otoloop.console.comparison import Comparison
from otoloop.console.fitter import Fitter
from otoloop.console.folder import Folder
from otoloop.console.hardware import Hardware
from otoloop.console.lanes import Lane
from otoloop.live.rig import Rig


class Console:
    """For an aid that has started. `config` and `rig` are for a real device."""

    def __init__(
        self, aid: Aid, folder: Folder, config: Config, rig: Rig, scene_config: Config | None = None
    ) -> None:
        self.aid, self.folder = aid, folder
        self.hardware = Hardware(aid, self.folder, config, rig, scene_config or config)
        self.fitter = Fitter(aid, self.folder, self.hardware.restart)
        self.comparison = Comparison(aid, self.folder)
        self.revision = 0
        self.changes = Lane("changes")  # which take milliseconds
        self.work = Lane("work")  # which may take seconds, or restart the aid
        self.reading = Lane("reading")  # which changes nothing
        self.analysis = Lane("analysis")  # which changes nothing, and may take seconds
        self.drawing = Lane("drawing")

    def close(self) -> None:
        for lane in (self.changes, self.work, self.reading, self.analysis, self.drawing):
            lane.close()
