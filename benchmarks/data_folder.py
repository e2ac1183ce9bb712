"""Where the public scans lie, for the benchmarks, the experiments and the tests.

Set the environment variable COIL2COIL_DATA to choose the folder. `python -m benchmarks.fetch_data` fills it.
"""

import os
from pathlib import Path

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(os.environ.get("COIL2COIL_DATA") or _BESIDE_THE_CHECKOUT).resolve()
