import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from otoloop.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["OTOLOOP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """Measured paths and recorded sound, whose licences keep it out of the project."""
    folder = Path(os.environ.get("OTOLOOP_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no measured data: set OTOLOOP_DATA to its folder")
    return folder


@dataclass
class Outcome:
    failed: bool
    out: str
    err: str

    @property
    def json(self):
        assert not self.failed, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run an otoloop command in this process. A traceback fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stopped.value.code
        return Outcome(bool(code), out, err + (code if isinstance(code, str) else ""))

    return run
