import pytest
from simulated_node import SimulatedNode


@pytest.fixture
def start(tmp_path):
    """Starts a simulated node on the spool `tmp_path / "spool"`."""
    started = []

    def start(*limit, **settings):
        started.append(SimulatedNode(tmp_path / "spool", *limit, **settings))
        return started[-1]

    yield start
    for node in started:
        node.stop()
