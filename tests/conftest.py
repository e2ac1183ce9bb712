import os
from pathlib import Path

import pytest

import coil2coil  # noqa: F401  (turns ONNX Runtime's telemetry off before any test imports it)

# Tests run in several processes, whose thread pools would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real scans in ../shared/data are absent")
    return folder


def pytest_collection_modifyitems(items):
    for item in items:
        in_slow_folder = item.path.parent.name in ("coils", "evaluation", "experiments", "raw", "training")
        if in_slow_folder or {"data", "pacs"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
