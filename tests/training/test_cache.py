import json
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scans import accelerated, mrd_xml, phantom, run, write_fastmri

from coil2coil.errors import InputError
from coil2coil.raw import scan_source
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.readers import read_scan
from coil2coil.training.data import cache, cache_entry, cache_eviction


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    (folder / "Doe_Jane").mkdir(parents=True)
    case = phantom(4)
    slices = np.stack([case.kspace, np.zeros_like(case.kspace), phantom(4, seed=1).kspace])
    write_fastmri(folder / "Doe_Jane" / "Doe_Jane.h5", slices, mrd_xml((64, 64, 1)))
    np.save(folder / "fast.npy", accelerated(phantom(8, 65, 48).kspace, 2))
    return folder


def test_the_cache_returns_what_calibration_gives(site, tmp_path):
    steps = []
    first, second = cache.prepare_scans(
        [site], tmp_path / "cache", workers=1, progress=lambda *s: steps.append(s)
    ).scans
    assert steps == [(1, 2), (2, 2)]
    assert (first.n_slices, first.voxel_size, second.voxel_size, first.clean(0)) == (3, (4, 2, 2), None, None)
    for scan, path in (first, site / "Doe_Jane/Doe_Jane.h5"), (second, site / "fast.npy"):
        for cached, fresh in zip(scan, calibrate(read_scan(path)), strict=True):
            assert all(np.array_equal(value, vars(cached)[name]) for name, value in vars(fresh).items())
    assert not first.slice(1).mask.any()


def test_work_is_done_once_and_again_for_a_changed_input(site, monkeypatch):
    def keys():
        return [scan.key for scan in cache.prepare_scans([site], site / "cache", workers=1).scans]

    before, reads = keys(), []
    monkeypatch.setattr(
        scan_source, "read_scan", lambda path, layout: reads.append(path.name) or read_scan(path, layout)
    )
    shutil.copy(site / "fast.npy", site / "same.npy")
    assert (keys(), reads) == (before, [])

    (site / "same.npy").unlink()
    state = (site / "fast.npy").stat()
    np.save(site / "fast.npy", 2 * np.load(site / "fast.npy"))
    os.utime(site / "fast.npy", ns=(state.st_atime_ns, state.st_mtime_ns))
    after = keys()
    assert (reads, after[0]) == (["fast.npy"], before[0])
    assert after[1] != before[1]


def test_it_holds_no_identifier(site, tmp_path):
    cache.prepare_scans([site], tmp_path / "cache", workers=1)
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert files
    assert not any("Doe" in str(path) or b"Doe_" in path.read_bytes() or b"Doe^" in path.read_bytes() for path in files)


def test_bad_files_are_named_and_skipped(site, tmp_path):
    (site / "cut.npy").write_bytes((site / "fast.npy").read_bytes()[:5000])
    (site / "notes.txt").write_text("not raw")
    np.save(site / "single.npy", phantom(1).kspace)
    np.save(site / "twins.npy", phantom(2).kspace[[0, 0, 1]])
    prepared = cache.prepare_scans([site], tmp_path / "cache", workers=1)
    reasons = {Path(name).name: reason for name, reason in prepared.skipped}
    assert (len(prepared.scans), len(reasons)) == (2, 3)
    assert any(name.endswith("fast.npy") and "as kspace" in note for name, note in prepared.notes)
    assert "truncated" in reasons["cut.npy"]
    assert "one coil" in reasons["single.npy"]
    assert "copies" in reasons["twins.npy"]
    assert not list((tmp_path / "cache").glob(".*"))
    with pytest.raises(InputError, match=r"single.npy: it has one coil"):
        cache.prepare_scans([site / "single.npy"], tmp_path / "cache")
    with pytest.raises(InputError, match="no such file"):
        cache.prepare_scans([site / "absent.h5"], tmp_path / "cache")


def test_two_processes_with_two_workers_each_share_one_cache(site, tmp_path):
    code = "import sys; from coil2coil.training.data.cache import prepare_scans\n"
    code += "print([s.key for s in prepare_scans([sys.argv[1]], sys.argv[2], workers=2).scans])"
    runs = [
        subprocess.Popen([sys.executable, "-c", code, site, tmp_path / "cache"], stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    outputs = [run.communicate()[0].strip() for run in runs]
    scans = cache.prepare_scans([site], tmp_path / "cache").scans
    assert outputs == 2 * [str([scan.key for scan in scans])]
    assert all(scan.slice(0).mask.any() for scan in scans)


def test_memory_does_not_grow_with_the_number_of_slices(tmp_path):
    peaks = []
    for n_slices in 12, 48:
        path = write_fastmri(tmp_path / f"{n_slices}.h5", np.stack([phantom(4).kspace] * n_slices), "")
        tracemalloc.start()
        for slice in cache.prepare_scans([path], tmp_path / "cache").scans[0]:
            slice.combined()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_an_entry_of_an_earlier_format_is_made_again_under_its_name(site, tmp_path):
    (scan,) = cache.prepare_scans([site / "fast.npy"], tmp_path / "cache").scans
    index = scan.folder / "index.json"
    current = index.read_text()
    index.write_text(json.dumps(json.loads(current) | {"format": cache_entry.FORMAT_VERSION - 1}))
    assert cache.prepare_scans([site / "fast.npy"], tmp_path / "cache").scans == [scan]
    assert index.read_text() == current


def test_every_array_is_a_numpy_file_that_describes_itself(site, tmp_path):
    (scan,) = cache.prepare_scans([site / "fast.npy"], tmp_path / "cache").scans
    (path,) = set(scan.folder.iterdir()) - {scan.folder / "index.json"}
    np.testing.assert_array_equal(np.load(path)["images"], scan.slice(0).images)
    assert scan.slice(0).images.flags.aligned and not scan.slice(0).images.flags.writeable


def test_the_cache_drops_what_is_old_then_what_was_used_longest_ago(site, tmp_path):
    folder = tmp_path / "cache"
    np.save(site / "third.npy", phantom(4, seed=3).kspace)
    old, early, late = (scan.folder for scan in cache.prepare_scans([site], folder, workers=1).scans)
    for entry, days in (old, 31), (early, 2), (late, 1):
        os.utime(entry, (0, time.time() - days * 86400))
    cache_eviction.evict(folder, 10)
    sizes = cache_eviction.entry_sizes(folder)
    assert list(sizes) == [late, early]
    cache.prepare_scans([site / "fast.npy"], folder)
    cache_eviction.evict(folder, 0.99 * sum(sizes.values()))
    assert list(cache_eviction.entry_sizes(folder)) == [early]


def test_clearing_waits_for_a_run_and_spares_the_users_files(site):
    before = set(site.rglob("*"))
    (site / ("0" * 32)).mkdir()
    with cache_eviction.in_use(site):
        cache.prepare_scans([site], site, workers=1)
        assert "is using" in run("cache", site, "--clear", fails=True)
        cache_eviction.evict(site, 0)
        assert "holds the images of 2 scans" in run("cache", site)
    (site / f".{'a' * 32}.killed").mkdir()
    run("cache", site, "--clear")
    assert set(site.rglob("*")) == before | {site / ("0" * 32)}


def test_a_killed_run_leaves_no_worker(site, tmp_path):
    """The pipe closes only when every process that inherited it has ended."""
    code = "import os, sys; from coil2coil.training.data.cache import prepare_scans\n"
    code += "prepare_scans([sys.argv[1]], sys.argv[2], workers=2, progress=lambda *_: os.kill(os.getpid(), 9))"
    killed = subprocess.run([sys.executable, "-c", code, site, tmp_path / "cache"], capture_output=True, timeout=120)
    assert killed.returncode == -9
