import json
import os
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

import coil2coil  # noqa: F401  (turns ONNX Runtime's telemetry off before any test imports it)
from benchmarks.data_folder import DATA

# Tests run in several processes, whose thread pools would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans. The tests need more of them than benchmarks.fetch_data prepares."""
    for name in ("anatomy", "formats", "pulseq", "raw", "raw_out_of_order"):
        if not (DATA / name).is_dir():
            pytest.skip(f"the real scans are absent: the folder that COIL2COIL_DATA names has no {name}/")
    return DATA


SYSTEMS = {"posix": os.name == "posix", "linux": sys.platform == "linux"}


def pytest_configure(config):
    for name in SYSTEMS:
        config.addinivalue_line("markers", f"{name}: skipped on any other system")
    # What newer Pythons deprecate in pynrrd and ismrmrd.
    config.addinivalue_line("filterwarnings", "ignore:datetime.datetime.utcnow:DeprecationWarning")
    config.addinivalue_line("filterwarnings", "ignore:Due to '_pack_':DeprecationWarning")


def pytest_collection_modifyitems(items):
    for item in items:
        for name, is_present in SYSTEMS.items():
            if item.get_closest_marker(name) and not is_present:
                item.add_marker(pytest.mark.skip(f"needs {name}"))
        in_slow_folder = item.path.parent.name in ("coils", "evaluation", "experiments", "raw", "training")
        if in_slow_folder or {"data", "pacs"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def pacs(tmp_path):
    """Orthanc on two free ports. Gives its DICOM port and a function that asks its REST interface."""
    from exports import tool

    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        dicom_port, http_port = first.getsockname()[1], second.getsockname()[1]
    settings = {
        "DicomPort": dicom_port,
        "HttpPort": http_port,
        "RemoteAccessAllowed": False,
        "HttpBindAddresses": ["127.0.0.1"],
    }
    settings |= {"StorageDirectory": str(tmp_path / "pacs"), "IndexDirectory": str(tmp_path / "pacs")}
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))

    def ask(path):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{http_port}/{path}", timeout=30) as answer:
            return json.load(answer)

    with subprocess.Popen([tool("Orthanc"), tmp_path / "orthanc.json"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Orthanc has started" in line for line in server.stderr)
            yield dicom_port, ask
        finally:
            server.kill()
