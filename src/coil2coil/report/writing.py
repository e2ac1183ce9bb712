"""A run's HTML report. It names no file or folder, since those names often identify a patient."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.identity import digest
from coil2coil.report.drawing import Drawing, no_pictures
from coil2coil.report.index import index_rows
from coil2coil.series.series import Provenance
from coil2coil.study.display import format_share, format_snr, format_status
from coil2coil.study.outcome import explain

PAGE_BYTES = 40_000_000
"""The first series always lies in the page. Once it holds this much, the others go into a folder beside it."""
SCRIPT_NAME = re.compile(r"series-\d+(-[0-9a-f]{8})?\.js")
BURNED_IN = "no pictures in the report, since text is burned into them"


@dataclass(frozen=True)
class _Added:
    """What the report holds of one series."""

    measures: dict[str, Any]  # for the series in the JSON summary
    embedded: str | None = None  # its pictures, as JSON that holds none of the user's text
    script: str | None = None  # or the name of the file beside the page that has them
    note: str | None = None  # or why it has none


class Report:
    """Takes each series as the run finishes it, so that only one is in memory, and writes the page at the end."""

    def __init__(self, path: Path, *, command: str, provenance: Provenance, overwrite: bool) -> None:
        """Refuses to replace, unasked, any file but the report of an earlier run of the same command."""
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
            raise InputError("the report's name must end in .html")
        self._path, self._beside, self._provenance = path, path.with_name(f"{path.stem}_data"), provenance
        self._mark = f"coil2coil report {digest(command=command, made=str(provenance))[:8]}"
        self._added: dict[int, _Added] = {}
        self._embedded_bytes = 0
        if path.exists() and not overwrite:
            with path.open("rb") as stream:
                start = stream.read(200)
            if self._mark.encode() not in start:
                raise InputError("another file is at the report's place; use `overwrite=True`, or choose another name")

    def add(self, series_id: int, drawing: Drawing, *, may_be_shown: bool) -> None:
        """A series that cannot be drawn gets a note, and does not stop the run."""
        if not (drawing.pictures and may_be_shown):
            self._added[series_id] = _Added(drawing.measures, note=drawing.note if may_be_shown else BURNED_IN)
            return
        try:
            self._added[series_id] = self._store(series_id, drawing.measures, drawing.pictures)
        except OSError as error:
            self._added[series_id] = _Added({}, note=no_pictures(error))

    def write(self, summary: dict[str, Any], labels: Sequence[str], scrub: Callable[[str], str]) -> None:
        """Write the page, and add the report's own measures and notes to the series of `summary`."""
        for series in summary["series"]:
            if added := self._added.get(series["id"]):
                series.update(added.measures)
                series["notes"] += [added.note] if added.note else []
        embedded = {series_id: one.embedded for series_id, one in self._added.items() if one.embedded}
        scripts = {series_id: one.script for series_id, one in self._added.items() if one.script}
        page = _template().generate(
            rows=index_rows(summary, labels, scrub),
            embedded=embedded,
            scripts=scripts,
            beside=self._beside.name,
            counts=summary["counts"],
            provenance=self._provenance,
            date=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
            mark=self._mark,
        )
        try:
            with atomic_write(self._path) as stream:
                stream.writelines(text.encode() for text in page)
            for path in self._beside.glob("*.js"):
                if SCRIPT_NAME.fullmatch(path.name) and path.name not in scripts.values():
                    path.unlink()  # of the page that was just replaced
        except OSError as error:
            raise InputError(f"the report cannot be written: {explain(error)}") from None

    def _store(self, series_id: int, measures: dict[str, Any], pictures: str) -> _Added:
        if not self._embedded_bytes or self._embedded_bytes + len(pictures) < PAGE_BYTES:
            self._embedded_bytes += len(pictures)
            return _Added(measures, embedded=pictures)
        # Named by its content, so that an earlier page never shows this run's pictures under its own titles.
        content = f"receiveViews({series_id}, {pictures});".encode()
        name = f"series-{series_id}-{sha256(content).hexdigest()[:8]}.js"
        with atomic_write(self._beside / name) as stream:
            stream.write(content)
        return _Added(measures, script=name)


def _template() -> jinja2.Template:
    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"snr": format_snr, "share": format_share, "status": format_status}
    return environment.from_string(source("page.html"), {"source": source})
