"""Bruker ParaVision's Cartesian raw data: `fid`, and since ParaVision 360 `rawdata.job0`.

The file is a bare stream of readouts with no counters. ParaVision's loops give their order, from the slowest:
repetition, shot, object (a slice's echo), and the lines of one shot.
"""

from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats.volumes.paravision import open_dataset, parameter
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.encoding import LINE, PARTITION, Encoding, matrix_size
from coil2coil.raw.readers.kspace_assembly import assemble
from coil2coil.raw.readers.readout_table import Readouts
from coil2coil.raw.scan import Scan

_REMEDY = "denoise its images, pdata/1/2dseq, instead"
_OTHER_TRAJECTORIES = {
    "PVM_EpiNShots": "an EPI scan, which needs its own ghost correction",
    "PVM_SpiralNbOfInterleaves": "a spiral scan, which is not Cartesian",
    "NPro": "a radial scan, which is not Cartesian",
}
"""By a parameter that only such methods have."""
_MM_PER_CM = 10
_CENTRED_ECHO_PERCENT = 50


@dataclass(frozen=True)
class _Stream:
    """How readouts are stored: each in a block of words, coil after coil, real and imaginary parts in turn."""

    path: Path
    word: np.dtype
    block_words: int  # with the padding of `fid` to whole kilobytes
    n_coils: int
    n_samples: int

    @property
    def n_readouts(self) -> float:
        return self.path.stat().st_size / (self.block_words * self.word.itemsize)

    def load(self, indices: np.ndarray) -> list[np.ndarray]:
        """Read the readouts with these indices, each as (n_coils, n_samples) complex64."""
        readouts = []
        with self.path.open("rb") as file:
            for index in indices:
                file.seek(int(index) * self.block_words * self.word.itemsize)
                words = np.frombuffer(file.read(2 * self.n_coils * self.n_samples * self.word.itemsize), self.word)
                readouts.append(words.astype(np.float32).view(np.complex64).reshape(self.n_coils, self.n_samples))
        return readouts


def read(path: Path, layout: Layout) -> Scan:
    """Read a Cartesian scan. One of another kind is skipped and is no failure, since a study keeps its images too."""
    dataset = open_dataset(path)
    n_axes = len(parameter(dataset, "ACQ_dim_desc"))
    if n_axes < 2 or set(parameter(dataset, "ACQ_dim_desc")) != {"Spatial"}:
        raise Skip("Bruker spectroscopy, not an image")
    for name, kind in _OTHER_TRAJECTORIES.items():
        if name in dataset:
            raise Skip(f"{kind}; {_REMEDY}")
    stream = _stream(path, dataset)
    readouts = _readouts(dataset, stream, n_axes)
    encoding = _encoding(dataset, readouts, n_axes)
    return assemble("Bruker ParaVision", _with_positions(dataset, readouts, encoding), encoding, layout=layout)


def _stream(path: Path, dataset: Any) -> _Stream:
    n_coils = int(dataset.channels)
    if path.name == "fid":
        n_words = int(parameter(dataset, "ACQ_size")[0])
        return _Stream(path, dataset.numpy_dtype, int(dataset.block_size), n_coils, n_words // 2)
    n_words = int(dataset.shape_storage[0])
    return _Stream(path, dataset.numpy_dtype, n_words * n_coils, n_coils, n_words // 2)


def _phase_encodes(dataset: Any, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The line and partition of each phase encode in turn, counted from the centre of k-space."""
    if "PVM_EncGenSteps1" in dataset:  # since ParaVision 360, a list of pairs
        lines = parameter(dataset, "PVM_EncGenSteps1")
        return lines, parameter(dataset, "PVM_EncGenSteps2") if n_axes == 3 else np.zeros_like(lines)
    lines = parameter(dataset, "PVM_EncSteps1")
    partitions = parameter(dataset, "PVM_EncSteps2") if n_axes == 3 else np.zeros(1, int)
    return np.tile(lines, len(partitions)), np.repeat(partitions, len(lines))


def _readouts(dataset: Any, stream: _Stream, n_axes: int) -> Readouts:
    """Give every readout its counters, from its place in ParaVision's nested loops."""

    def count(name: str) -> int:
        return int(parameter(dataset, name, 1)[0])

    lines, partitions = _phase_encodes(dataset, n_axes)
    per_shot = max(count("ACQ_phase_factor"), count("ACQ_rare_factor"))  # ParaVision 360 leaves the first at 1
    loops = count("NR"), len(lines) // per_shot, count("NI"), per_shot
    n_slices, n_echoes = count("NSLICES"), count("ACQ_n_echo_images")
    per_slice = count("NI") // n_slices
    # Only echoes are known to be numbered within their slice. With one slice, the order of the objects is plain.
    are_objects_known = n_slices == 1 or count("NI") == n_slices * n_echoes
    if not len(lines) or len(lines) % per_shot or not are_objects_known or stream.n_readouts > prod(loops):
        raise Skip(f"its readouts are not in the order of a plain Cartesian scan, as with self-gating; {_REMEDY}")
    if stream.n_readouts < prod(loops):
        raise InputError("the Bruker raw file is truncated, or the scan was stopped early; copy it again")

    repetition, shot, place, within_shot = np.indices(loops).reshape(4, -1)
    slices, frame = np.divmod(parameter(dataset, "ACQ_obj_order", range(count("NI")))[place], per_slice)
    is_bipolar = parameter(dataset, "EchoAcqMode", "")[0] == "allEchoes"
    is_reversed = is_bipolar & (frame % n_echoes % 2 == 1)
    before_echo = round(stream.n_samples * parameter(dataset, "PVM_EchoPosition", _CENTRED_ECHO_PERCENT)[0] / 100)
    return replace(
        Readouts.unlabelled((prod(loops), stream.n_coils, stream.n_samples), stream.load),
        line=lines[shot * per_shot + within_shot].astype(int),
        partition=partitions[shot * per_shot + within_shot].astype(int),
        slice=slices,
        volume=np.column_stack([repetition, frame]),
        repetition_column=0,
        is_reversed=is_reversed,
        centre_sample=np.where(is_reversed, stream.n_samples - 1 - before_echo, before_echo),
    )


def _encoding(dataset: Any, readouts: Readouts, n_axes: int) -> Encoding:
    """Describe the acquired matrix, with partial Fourier padded. ParaVision's own interpolation is left out."""
    forward_centre = readouts.centre_sample[~readouts.is_reversed][0]
    samples = np.array([0, readouts.n_samples[0] - 1]) - forward_centre
    matrix = [matrix_size(-steps.min(), steps.max()) for steps in (readouts.partition, readouts.line, samples)]
    fov = parameter(dataset, "ACQ_fov")[:n_axes] * _MM_PER_CM
    image_fov = parameter(dataset, "PVM_Fov")[:n_axes]
    thickness = parameter(dataset, "ACQ_slice_thick")[: 3 - n_axes]
    return Encoding(
        matrix=tuple(matrix),
        fov=tuple(np.concatenate([thickness, fov[::-1]]).tolist()),
        image_fov=tuple(np.concatenate([thickness, image_fov[::-1]]).tolist()),
        centre=(0, 0),
    )


def _with_positions(dataset: Any, readouts: Readouts, encoding: Encoding) -> Readouts:
    """Give each slice its position, and shift its image there.

    The receiver's frequency moves the field of view along the readout. Along the phase-encoded axes the samples are
    those of a view around the isocentre, and a shift by d takes the phase exp(2πi n d / FOV) at the n-th step.
    """
    affines = np.array(dataset.acquisition_affines())
    encoded = parameter(dataset, "PVM_EncMatrix")
    middle = [encoded[0] / 2, encoded[1] / 2, encoded[2] // 2 if len(encoded) > 2 else 0, 1]
    position = (affines @ middle)[readouts.slice, :3]
    axes = affines[:, :3, :3].swapaxes(1, 2)
    directions = (axes / np.linalg.norm(axes, axis=2, keepdims=True))[readouts.slice]
    offsets = np.einsum("nij,nj->ni", directions, position)
    turns = readouts.line * offsets[:, 1] / encoding.fov[LINE]
    turns = turns + readouts.partition * offsets[:, 2] / encoding.fov[PARTITION]
    phase = np.exp(2j * np.pi * turns).astype(np.complex64)

    def load(indices: np.ndarray) -> list[np.ndarray]:
        return [samples * phase[index] for index, samples in zip(indices, readouts.load(indices), strict=True)]

    return replace(readouts, position=position, directions=directions, load=load)
