"""Opening a model file and running its graph."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from coil2coil.denoising.info import ModelInfo
from coil2coil.errors import InputError
from coil2coil.resources import usable_cores

BUNDLED_MODEL = Path(__file__).with_name("bundled.onnx")
MAX_MODEL_BYTES = 1 << 30
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
BATCH_PIXELS = {"cpu": 1 << 14, "cuda": 1 << 20}
"""Slices go in together up to this many pixels. A GPU idles on one small slice, and a CPU's cache holds no more."""
MAX_SESSIONS = {"cpu": 8, "cuda": 1}
"""Each takes memory, and time to open. On a GPU, more would gain nothing."""

Graph = Callable[[dict[str, np.ndarray], int], dict[str, np.ndarray]]
"""Maps inputs to outputs by name, each (batch, channels, rows, columns). The number is how many slices are wanted; a
graph without the port `n_slices` gives all that it can."""


class _Sessions:
    """The open copies of a graph, over which the calls that run side by side are spread.

    A session hands each layer the memory that was freed last. Where threads share one, that memory often lies in
    another core's cache, which slows the network by up to a fifth.
    """

    def __init__(self, open_session: Callable[[int], onnxruntime.InferenceSession], device: str) -> None:
        self._session = cache(lambda cores, number: open_session(cores))
        self._uses_cores = device == "cpu"
        self._n_calls = [0] * MAX_SESSIONS[device]  # those that are running in each
        self._lock = threading.Lock()
        self.first = self._session(1, 0)

    @contextmanager
    def least_busy(self, cores: int) -> Iterator[onnxruntime.InferenceSession]:
        """Give the session for one call on so many cores. It is opened when it is first needed."""
        with self._lock:
            number = self._n_calls.index(min(self._n_calls))
            self._n_calls[number] += 1
        try:
            yield self._session(cores if self._uses_cores else 1, number)
        finally:
            with self._lock:
                self._n_calls[number] -= 1


@dataclass(frozen=True)
class Model:
    """An open model, and the number of cores that it may use."""

    info: ModelInfo
    sha256: str
    threads: int
    batch_pixels: int
    outputs: tuple[str, ...]
    optional_ports: frozenset[str]
    _sessions: _Sessions = field(repr=False)
    find_lines: bool = True
    """Whether the network's finder of thin lines runs. A graph without the port `find_lines` runs any that it has."""

    @property
    def takes_noise_level(self) -> bool:
        return "noise_level" in self.optional_ports

    def graph(self, threads: int = 1) -> Graph:
        """The network, with each call spread over `threads` cores. Calls may run side by side."""

        def run(inputs: dict[str, np.ndarray], n_slices: int = 1) -> dict[str, np.ndarray]:
            switches = {"n_slices": n_slices, "find_lines": self.find_lines}
            inputs = inputs | {
                name: np.array(switches[name], np.int64) for name in switches.keys() & self.optional_ports
            }
            try:
                with self._sessions.least_busy(threads) as session:
                    return dict(zip(self.outputs, session.run(None, inputs), strict=True))
            except Exception as error:  # ONNX Runtime tells a lack of memory from other failures by its text alone.
                if "alloc" in str(error).lower():
                    raise MemoryError from error
                raise InputError("the model's graph failed; give the file as `coil2coil train` wrote it") from error

        return run

    def describe(self) -> str:
        """The model's card, one fact a line."""
        info = self.info
        facts = {
            "sha256": self.sha256,
            "format version": info.format_version,
            "network": info.network,
            "images": "complex" if info.complex else "magnitude",
            "neighbouring slices": f"{info.neighbours} on each side",
            "most slices in a pass": info.slices_per_pass,
            "receptive field": f"{info.receptive_field} pixels",
            "takes a noise level": "yes" if self.takes_noise_level else "no",
            "normalisation": info.normalisation,
            **{name.replace("_", " "): value for name, value in info.card.items()},
        }
        lines = (f"{name + ':':24} {value}" for name, value in facts.items())
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def model_path(name: Path | str | None) -> Path:
    """The file that a model's name stands for."""
    return BUNDLED_MODEL if name in (None, "bundled") else Path(name or "")


def read_model_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"the model {path} does not exist; give an .onnx file that `coil2coil train` wrote")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB for a model; give one that `coil2coil train` wrote")
    return path.read_bytes()


def _provider(device: str) -> str:
    if device not in PROVIDERS:
        raise InputError(f"unknown device {device!r}; choose cpu or cuda")
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise InputError(
            "cuda needs an NVIDIA GPU and ONNX Runtime's GPU build: "
            'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"; or use `device="cpu"`'
        )
    if device == "cuda":
        onnxruntime.preload_dlls()
    return PROVIDERS[device]


def open_model(content: bytes, name: str, *, threads: int | None = None, device: str = "cpu") -> Model:
    """A model from the bytes of its file. `name` is for messages."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    provider = _provider(device)
    onnxruntime.disable_telemetry_events()

    def open_session(cores: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores
        options.enable_mem_pattern = False  # It would keep a buffer for each size of slice.
        options.log_severity_level = 4
        # Weights in a second file would lie outside the model's hash, so they are looked for where none can be.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        # Cropped slices come in many sizes, and by default cuDNN would time all its algorithms on each.
        tuning = {"cudnn_conv_algo_search": "HEURISTIC"} if device == "cuda" else {}
        return onnxruntime.InferenceSession(content, options, [(provider, tuning)], enable_fallback=False)

    try:
        sessions = _Sessions(open_session, device)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        causes = "is damaged, not an ONNX model, or keeps weights in another file" + (
            ", or no GPU is usable" if device == "cuda" else ""
        )
        raise InputError(f"{name} {causes}; give a whole file that `coil2coil train` wrote") from error
    session = sessions.first
    if provider not in session.get_providers():
        raise InputError('no usable NVIDIA GPU was found; check nvidia-smi, or use `device="cpu"`')
    info = ModelInfo.from_metadata(session.get_modelmeta().custom_metadata_map, name)
    inputs = [(port.name, port.shape[1:2]) for port in session.get_inputs()]
    outputs = tuple(port.name for port in session.get_outputs())
    optional = frozenset(port.name for port in session.get_overridable_initializers())
    lacks_ports = "output" not in outputs or (
        info.noise_apart and not ("noise_level" in optional and "noise" in outputs)
    )
    if inputs != [("input", [info.n_channels])] or lacks_ports:
        raise InputError(f"the graph in {name} does not fit its card; give the file as `coil2coil train` wrote it")
    sha256 = hashlib.sha256(content).hexdigest()
    return Model(info, sha256, threads or usable_cores(), BATCH_PIXELS[device], outputs, optional, sessions)


def load_model(path: Path | str | None = None, *, threads: int | None = None, device: str = "cpu") -> Model:
    """Open a model file, or the bundled model. `threads` defaults to the cores that this process may use."""
    path = model_path(path)
    return open_model(read_model_file(path), str(path), threads=threads, device=device)
