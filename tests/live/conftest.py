import pytest

from live.rigs import simulated_host
from otoloop.live import opening


@pytest.fixture
def plug(monkeypatch):
    """Make every device name open a simulated host. `prepare` may change its acoustics."""

    def plug_in(prepare=lambda earpiece: None, **host):
        hosts = []

        def find(rig):
            hosts.append(simulated_host(rig=rig, **host))
            prepare(hosts[-1].acoustics)
            return hosts[-1]

        monkeypatch.setattr(opening, "find_device", find)
        return hosts

    return plug_in
