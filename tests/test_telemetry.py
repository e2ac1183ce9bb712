import os
import subprocess
import sys

import pytest

LOAD = "import coil2coil; coil2coil.load_model()"
IN_A_WORKER = "import coil2coil, joblib; joblib.Parallel(2)([joblib.delayed(exec)('import onnxruntime', {})] * 2)"


@pytest.mark.parametrize("program", [LOAD, IN_A_WORKER])
def test_onnx_runtime_leaves_nothing_in_the_home_folder(tmp_path, program):
    """The environment is bare, since ONNX Runtime also keeps quiet where it finds a variable such as CI."""
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]}, check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
