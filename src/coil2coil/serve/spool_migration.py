"""The spool's version, and bringing the spool of an earlier release up to date.

Version 1, of release 0.6.0 and before, has no version file. It notes that a series has been denoised in
done/STUDY-SERIES, which holds the time of the series' folder, or "begun". All else is laid out as in version 2.
"""

import json
import shutil
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.serve.revisions import History
from coil2coil.serve.series_folder import Marker, SeriesFolder

VERSION = 2
VERSION_FILE = "version"
FORMER_NAMES = ("done",)


def check_version(root: Path) -> None:
    """Refuse a spool that a later release has written."""
    path = root / VERSION_FILE
    if path.exists() and path.read_bytes().strip() != b"%d" % VERSION:
        raise InputError("this spool is of a version that this release does not know; upgrade coil2coil")


def migrate(root: Path) -> None:
    """Bring a spool of version 1 up to date. Each step can be repeated, so a kill during it does no harm."""
    if (root / VERSION_FILE).exists():
        return
    failed = {root / json.loads(path.read_bytes())["back_to"] for path in root.glob("failed/[!.]*.json")}
    for note in list(root.glob("done/[!.]*-*")):
        series, state = SeriesFolder(root.joinpath("in", *note.name.split("-"))), note.read_text()
        if series.path.exists() and state != "begun":
            if series.path not in failed:
                History(root, series).note_earlier_release()
            if state == str(series.path.stat().st_mtime_ns):
                series.mark(Marker.DENOISED)
    shutil.rmtree(root / "done", ignore_errors=True)
    with atomic_write(root / VERSION_FILE, durable=True) as stream:
        stream.write(b"%d\n" % VERSION)
