import subprocess
import sys

import pytest

from coil2coil.files import atomic_write, remove_partials


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new" / "file"
    for content in (b"first", b"second"):
        before = path.exists() and path.read_bytes()
        with atomic_write(path) as stream:
            stream.write(content)
            stream.flush()
            assert (path.exists() and path.read_bytes()) == before
        assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_an_error_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), atomic_write(tmp_path / "file") as stream:
        stream.write(b"half")
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_file_that_arrives_meanwhile_is_kept(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False):
        path.write_bytes(b"theirs")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"theirs"]


def test_what_a_kill_leaves_is_hidden_and_removed(tmp_path):
    script = (
        "import os, sys, pathlib; from coil2coil.files import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])) as stream: stream.write(b'half'); stream.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "file"]).returncode == 9
    (left,) = tmp_path.iterdir()
    assert left.match(".file.*.partial") and left.read_bytes() == b"half"
    other = tmp_path / ".other.1.partial"
    other.touch()
    remove_partials([tmp_path / "file"])
    assert list(tmp_path.iterdir()) == [other]
