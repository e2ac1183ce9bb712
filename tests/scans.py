"""Generated multi-coil scans with a known truth, and writers for the raw formats."""

import ctypes
import io
import shutil
import struct
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import h5py
import ismrmrd
import numpy as np
import pytest
from scipy import ndimage
from twixtools import hdr_def, mdh_def

from coil2coil.cli.main import main
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import RawSlice, Scan
from coil2coil.series.series import Result


def fft(images, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes).astype("c8")


def ifft(kspace, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes).astype("c8")


def anatomy(rows=64, cols=64):
    """An ellipse of about 1 with stripes and a dark patch. Its one bright spot is at (−0.3, 0.25) half-widths."""
    y, x = np.ix_((np.arange(rows) - rows // 2) / (rows / 2), (np.arange(cols) - cols // 2) / (cols / 2))
    image = ((y / 0.7) ** 2 + (x / 0.62) ** 2 < 1) * (1 + 0.15 * np.sin(17 * x) * (y > 0.1))
    image[(y - 0.2) ** 2 + (x + 0.25) ** 2 < 0.02] = 0.6
    return image + np.exp(-((y + 0.3) ** 2 + (x - 0.25) ** 2) / 0.004)


def sensitivities(n_coils, rows, cols):
    """Unit-length maps that owe nothing to the package's own coil model."""
    y, x = np.ix_(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols))
    angle = 2 * np.pi * (np.arange(n_coils)[:, None, None] + 0.2) / n_coils
    towards = np.cos(angle) * y + np.sin(angle) * x
    maps = np.exp(1.5 * towards + 1j * (angle + 0.9 * towards + 0.7 * np.sin(3 * angle) * y))
    return (maps / np.linalg.norm(maps, axis=0)).astype("c8")


def correlated(n_coils, correlation=0.3):
    """A complex covariance with unequal channels and a mean variance of about 1."""
    gain = np.linspace(0.8, 1.2, n_coils) * np.exp(0.4j * np.arange(n_coils))
    return np.outer(gain, gain.conj()) * (correlation + (1 - correlation) * np.eye(n_coils))


def noise(covariance, shape, rng):
    white = rng.normal(size=(len(covariance), *shape, 2)).view(complex)[..., 0] / np.sqrt(2)
    return np.tensordot(np.linalg.cholesky(covariance), white, 1).astype("c8")


@dataclass
class Phantom:
    truth: np.ndarray
    maps: np.ndarray
    covariance: np.ndarray
    clean: np.ndarray
    images: np.ndarray

    @property
    def kspace(self):
        return fft(self.images)


def phantom(n_coils=8, rows=64, cols=64, snr=50.0, seed=0, truth=None, correlation=0.3):
    truth = anatomy(rows, cols) if truth is None else truth
    maps, covariance = sensitivities(n_coils, *truth.shape), correlated(n_coils, correlation) * 2 / snr**2
    clean = (maps * truth * np.exp(1j * np.linspace(0, 1.5, truth.shape[1]))).astype("c8")
    return Phantom(truth, maps, covariance, clean, clean + noise(covariance, truth.shape, np.random.default_rng(seed)))


def scan_of(*kspaces, **more):
    """A scan in memory, with one slice for each k-space (n_coils, rows, cols)."""
    return Scan("test", (1, len(kspaces), *kspaces[0].shape), lambda _, index: RawSlice(kspaces[index]), **more)


def accelerated(kspace, step, first=0, n_calibration=24):
    rows = np.arange(kspace.shape[-2])
    keep = (rows % step == first) | (np.abs(rows - len(rows) // 2 + 0.5) < n_calibration / 2)
    return kspace * keep[:, None]


def lattice(shape, steps, shift=0, n_calibration=24):
    """Bool (rows, partitions): two accelerated axes, and a square of calibration lines."""
    rows, partitions = np.indices(shape)
    middle = np.maximum(np.abs(rows - shape[0] // 2 + 0.5), np.abs(partitions - shape[1] // 2 + 0.5))
    skipped = (rows % steps[0] > 0) | ((partitions - shift * (rows // steps[0])) % steps[1] != 1 % steps[1])
    return ~skipped | (middle < n_calibration / 2)


def ball(shape, n_coils=12, snr=200, seed=0):
    """A 3D phantom (z, rows, cols) with one bright spot, and its coil images (z, n_coils, rows, cols)."""
    rng = np.random.default_rng(seed)
    z, y, x = np.ix_(*((np.arange(n) - n // 2) / (n / 2) for n in shape))
    truth = ((z / 0.75) ** 2 + (y / 0.8) ** 2 + (x / 0.7) ** 2 < 1) * (1 + 0.15 * np.sin(9 * z + 7 * y))
    truth = truth + 2 * np.exp(-((z - 0.25) ** 2 + (y + 0.25) ** 2 + (x - 0.25) ** 2) / 0.01)
    towards = np.stack([a * z + b * y + c * x for a, b, c in rng.normal(size=(n_coils, 3))], 1)
    maps = np.exp((1.2 + 0.8j) * towards)
    clean = maps / np.linalg.norm(maps, axis=1, keepdims=True) * truth[:, None]
    return truth, (clean + noise(correlated(n_coils) * 2 / snr**2, shape, rng).swapaxes(0, 1)).astype("c8")


def magnitudes(scan):
    """(n_volumes, n_slices, rows, cols)"""
    series = Reconstruction(scan).series()
    return np.stack([scan.geometry.to_stack(series.read(index).T) for index in range(scan.n_volumes)])


def error(image, truth):
    """The relative error within the object."""
    inside = truth > 0.3 * np.median(truth[truth > 0.1 * truth.max()])
    return np.linalg.norm((image - truth)[inside]) / np.linalg.norm(truth[inside])


def tool(*command, cwd):
    if shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    subprocess.run([str(word) for word in command], cwd=cwd, check=True, capture_output=True)


def run(*words, fails=False, stream=None):
    """What the command printed, or if it `fails` its one line."""
    out, err = io.StringIO(), io.StringIO()
    arguments = mock.patch("sys.argv", ["coil2coil", *map(str, words)])
    with arguments, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        main()
    assert bool(end.value.code) == fails, end.value.code
    if isinstance(end.value.code, str):
        return end.value.code
    return (err if (stream or ("err" if fails else "out")) == "err" else out).getvalue()


def blur_as_the_model(monkeypatch):
    """So that a test of the plumbing does not depend on the bundled model."""

    def estimate(stack, model, *, strength=1.0, **_):
        return Result(stack, stack + strength * (ndimage.gaussian_filter(stack, (0, 0.6, 0.6)) - stack))

    monkeypatch.setattr("coil2coil.denoising.denoiser.estimate_stack", estimate)
    monkeypatch.setattr("coil2coil.denoising.denoiser.Denoiser._needs_joint_denoiser", lambda *_: False)


def write_cfl(stem, array):
    stem.with_suffix(".hdr").write_text("# Dimensions\n" + " ".join(map(str, array.shape)) + "\n")
    array.astype("c8").T.tofile(stem.with_suffix(".cfl"))
    return stem.with_suffix(".cfl")


def read_cfl(stem):
    shape = [int(n) for n in stem.with_suffix(".hdr").read_text().splitlines()[1].split()]
    return np.fromfile(stem.with_suffix(".cfl"), "c8").reshape(shape, order="F").squeeze()


def mrd_xml(matrix, fov=None, image=None, image_fov=None, *, centre=None, trajectory="cartesian", top="", more=""):
    """Sizes are (x, y, z), as in the standard; voxels are 2 × 2 × 4 mm unless stated."""

    def space(name, sizes, lengths):
        lengths = lengths or (2 * sizes[0], 2 * sizes[1], 4 * sizes[2])
        triple = "<x>{}</x><y>{}</y><z>{}</z>".format
        body = f"<matrixSize>{triple(*sizes)}</matrixSize><fieldOfView_mm>{triple(*lengths)}</fieldOfView_mm>"
        return f"<{name}>{body}</{name}>"

    limit = f"<kspace_encoding_step_1><center>{centre or matrix[1] // 2}</center></kspace_encoding_step_1>"
    return (
        f'<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{top}<encoding>'
        f"{space('encodedSpace', matrix, fov)}{space('reconSpace', image or matrix, image_fov or (not image and fov))}"
        f"<encodingLimits>{limit}</encodingLimits><trajectory>{trajectory}</trajectory>{more}</encoding></ismrmrdHeader>"
    )


def acquisition(samples, line=0, flags=(), **fields):
    """One readout (n_coils, n_samples). `fields` are counters or header fields, by the standard's names."""
    readout = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples, "c8"))
    readout.idx.kspace_encode_step_1, readout.center_sample, readout.sample_time_us = line, samples.shape[1] // 2, 5
    for name, value in fields.items():
        if isinstance(value, tuple):
            getattr(readout, name)[:] = value
        else:
            setattr(readout.idx if hasattr(readout.idx, name) else readout, name, value)
    for flag in flags:
        readout.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return readout


def lines(kspace, rows=None, **fields):
    return [acquisition(kspace[:, row], row, **fields) for row in (range(kspace.shape[1]) if rows is None else rows)]


def write_mrd(path, readouts, xml):
    """Written by the standard's own library."""
    with ismrmrd.File(str(path), "w") as file:
        file["dataset"].acquisitions = readouts
    with ismrmrd.Dataset(str(path)) as dataset:
        dataset.write_xml_header(xml.encode())
    return path


def write_fastmri(path, kspace, xml, picture=None, **datasets):
    """`kspace` is (slice, coil, rows, cols) here, and stored as fastMRI does: (slice, coil, readout, phase)."""
    with h5py.File(path, "w") as file:
        file.update(kspace=kspace.swapaxes(-1, -2), ismrmrd_header=xml, **datasets)
        file.attrs.update(acquisition="AXT2", patient_id="Doe^Jane")
        if picture:
            file["reconstruction_rss"] = np.zeros((len(kspace), *picture), "f4")
    return path


def twix_readout(samples, line=0, flags=(), position=(0, 0, 0), centre_line=32, cut=(0, 0), **counters):
    head = mdh_def.Scan_header(SamplesInScan=samples.shape[1], UsedChannels=len(samples), CenterLin=centre_line)
    head.CenterCol, head.Counter = samples.shape[1] // 2, mdh_def.LineCounter(Lin=line, **counters)
    head.CutOff = mdh_def.CutOff(*cut)
    head.SliceData = mdh_def.SliceData(mdh_def.SlicePos(*position), (ctypes.c_float * 4)(0.5**0.5, 0, 0, 0.5**0.5))
    mdh_def.set_flags(head, list(flags))
    return bytes(head) + b"".join(bytes(32) + channel.astype("c8").tobytes() for channel in samples)


def write_twix(path, *measurements):
    """A VE file. Each measurement is (readouts, changes to a 64 × 64 protocol with twofold readout oversampling)."""
    raid = np.zeros(1, hdr_def.MultiRaidFileHeader)
    raid["hdr"]["count_"], body = len(measurements), b""
    for number, (readouts, changes) in enumerate(measurements):
        protocol = {
            "tSequenceFileName": '"%SiemensSeq%\\gre"',
            "sKSpace.lBaseResolution": 64,
            "sKSpace.lPhaseEncodingLines": 64,
            "sRXSPEC.alDwellTime[0]": 5000,
            "sSliceArray.asSlice[0].dThickness": 4,
            "sSliceArray.asSlice[0].dPhaseFOV": 128,
            "sSliceArray.asSlice[0].dReadoutFOV": 128,
        } | changes
        text = "".join(f"{name} = {value}\n" for name, value in protocol.items())
        buffer = f"### ASCCONV BEGIN ###\n{text}\n### ASCCONV END ###".encode().ljust(12000)
        buffers = {"MeasYaps": buffer} | {
            name: changes[name].encode() for name in ("Config", "Dicom") if name in changes
        }
        header = b"".join(f"{name}\0".encode() + struct.pack("<I", len(text)) + text for name, text in buffers.items())
        block = struct.pack("<II", len(header) + 8, 1) + header + b"".join(readouts)
        block += twix_readout(np.zeros((1, 16)), flags=["ACQEND"])
        raid["entry"][0, number] = number, number, 10240 + len(body), len(block), b"Doe^Jane", b"gre"
        body += block
    path.write_bytes(raid.tobytes().ljust(10240, b"\0") + body)
    return path


def oversampled(images):
    """K-space of the same images in a readout twice as long."""
    cols = images.shape[-1]
    return fft(np.pad(images, [(0, 0)] * (images.ndim - 1) + [(cols // 2, cols // 2)]))
