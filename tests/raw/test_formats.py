"""Files that are broken, foreign or no scan."""

import contextlib

import h5py
import numpy as np
import pytest
from scans import lines, mrd_xml, oversampled, phantom, twix_readout, write_cfl, write_fastmri, write_mrd, write_twix
from scipy import io

from coil2coil.errors import InputError
from coil2coil.raw.readers import is_raw, read_scan

CASE = phantom(2)
WRITERS = {
    "scan.dat": lambda p: write_twix(
        p, ([twix_readout(k, n) for n, k in enumerate(oversampled(CASE.images).swapaxes(0, 1))], {})
    ),
    "scan.mrd": lambda p: write_mrd(p, lines(CASE.kspace), mrd_xml((64, 64, 1))),
    "scan.h5": lambda p: write_fastmri(p, CASE.kspace[None], mrd_xml((64, 64, 1))),
    "scan.cfl": lambda p: write_cfl(p, CASE.kspace.T[:, :, None]),
    "scan.npy": lambda p: np.save(p, CASE.kspace),
    "scan.npz": lambda p: np.savez_compressed(p, CASE.kspace),
    "scan.mat": lambda p: io.savemat(p, {"k": CASE.kspace}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named_as_such(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert read_scan(path).read(0, 0).kspace.shape == (2, 64, 64)
    whole = path.read_bytes()
    for share in 0.99, 0.6, 0.1, 0.001:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match="truncated"):
            read_scan(path).read(0, 0)
    path.write_bytes(b"")
    with pytest.raises(InputError, match="empty"):
        read_scan(path)
    path.write_bytes(np.random.default_rng(0).bytes(30000))
    with pytest.raises(InputError, match=r"damaged|not a|truncated"):
        read_scan(path)


@pytest.mark.parametrize("name", ["scan.dat", "scan.npy", "scan.npz"])
def test_flipped_bytes_give_a_scan_or_one_line(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    WRITERS[name](path)
    whole, n_read = np.frombuffer(path.read_bytes(), "u1"), 0
    for start in (0, 60, 10240, 10300, 22260, 22300):
        for _ in range(5):
            spoilt = whole.copy()
            spoilt[start + rng.integers(0, 60, 2)] = rng.integers(0, 256, 2)
            path.write_bytes(spoilt.tobytes())
            with contextlib.suppress(InputError):
                n_read += read_scan(path).read(0, 0).kspace.ndim == 3
    assert n_read < 30


@pytest.mark.parametrize("name", ["bottle_4ch_rep1.dat", "brain_16ch.dat"])
def test_truncated_real_twix(data, tmp_path, name):
    (tmp_path / name).write_bytes((data / "raw" / name).read_bytes()[:-200_000])
    with pytest.raises(InputError, match="truncated"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize(("name", "vendor"), [("P12345.7", "ge"), ("ScanArchive_1.h5", "ge"), ("a.lab", "philips")])
def test_other_vendors_are_sent_to_their_converters(tmp_path, name, vendor):
    (tmp_path / name).write_bytes(b"x" * 500)
    assert is_raw(tmp_path / name)
    with pytest.raises(InputError, match=f"{vendor}_to_ismrmrd"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("anonymous.dat", bytes(110) + b"GE_MED_NMR" + bytes(999), "GE P-file"),
        ("anonymous.h5", "DownloadData.xml", "GE ScanArchive"),
        ("scan.mrd", b"yardl\1\0\0\0" + bytes(99), "MRD 2"),
        ("scan.mrd", b'{"yardl":{"version":1}}', "MRD 2"),
        ("scan.h5", "Mrd/$schema", "MRD 2"),
    ],
)
def test_other_formats_are_known_under_any_name(tmp_path, name, content, what):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file[content] = "text"
    with pytest.raises(InputError, match=f"{what}.*_to_ismrmrd"):
        read_scan(tmp_path / name)


def test_images_are_not_raw(tmp_path):
    (tmp_path / "image.dat").write_bytes(bytes(128) + b"DICM")
    assert not any(is_raw(tmp_path / name) for name in ("image.dat", "a.nii.gz", "a.hdr", "a.dcm", ""))


def test_magnitudes_and_pickles_are_refused(tmp_path):
    np.save(tmp_path / "real.npy", np.abs(CASE.images))
    np.savez(tmp_path / "objects.npz", np.array([{"k": CASE.kspace}]))
    for name in "real.npy", "objects.npz":
        with pytest.raises(InputError, match="no complex array"):
            read_scan(tmp_path / name)
