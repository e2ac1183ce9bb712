"""Writing the report's HTML page. It names no file or folder, since those names often identify a patient."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import jinja2
import msgspec

from coil2coil.errors import InputError
from coil2coil.files import atomic_write, remove_partials
from coil2coil.hashing import digest
from coil2coil.report.index import Verdict, index_rows
from coil2coil.report.series_section import SeriesSection, no_pictures_note
from coil2coil.series.series import Provenance
from coil2coil.study.formatting import format_share, format_snr, format_status
from coil2coil.study.outcome import error_message
from coil2coil.study.summary import SeriesSummary, Summary

PAGE_BYTES = 40_000_000
"""The first series is always embedded in the page. Those that would take it past this size go into a folder."""
HASH_DIGITS = 8
SCRIPT_NAME = re.compile(rf"series-\d+(-[0-9a-f]{{{HASH_DIGITS}}})?\.js")
"""The name of a file in that folder, which holds the pictures of one series."""
MARK_WITHIN_BYTES = 200
"""The mark that tells which command wrote a page stands within this many bytes of its start."""
BURNED_IN = "no pictures in the report, since text is burned into them"


class Report:
    """Collects each series as the run finishes it, and writes the page at the end."""

    def __init__(self, path: Path, *, command: str, provenance: Provenance, overwrite: bool) -> None:
        """Check that the page may be written at `path`.

        Args:
            command: Identifies the run's inputs and output, as `Plan.command` does.

        Raises:
            InputError: If the name is not that of an HTML file or, without `overwrite`, if any file is there other than
                the report of an earlier run of the same command.
        """
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
            raise InputError("the report's name must end in .html")
        self._path = path
        self._data_folder = path.with_name(f"{path.stem}_data")
        self._provenance = provenance
        self._mark = f"coil2coil report {digest(command=command, made=str(provenance))[:HASH_DIGITS]}"
        # These three are keyed by the series' id.
        self._findings: dict[int, SeriesSection] = {}  # without their pictures
        self._embedded: dict[int, str] = {}  # the pictures that go into the page
        self._scripts: dict[int, str] = {}  # the names of the files in the data folder that hold the others
        self._embedded_bytes = 0
        if path.exists() and not overwrite:
            with path.open("rb") as stream:
                start = stream.read(MARK_WITHIN_BYTES)
            if self._mark.encode() not in start:
                raise InputError("another file is at the report's place; use `overwrite=True`, or choose another name")

    def add(self, series_id: int, section: SeriesSection, *, may_be_shown: bool) -> None:
        """Take in one series. If its pictures may not be shown or cannot be stored, it gets a note instead."""
        if not may_be_shown:
            section = replace(section, note=BURNED_IN)
        elif section.pictures:
            try:
                self._store_pictures(series_id, section.pictures)
            except OSError as error:
                section = SeriesSection(note=no_pictures_note(error))
        self._findings[series_id] = replace(section, pictures=None)

    def with_findings(self, summary: Summary) -> Summary:
        """Return the summary with the report's own measures and notes added to its series."""
        return msgspec.structs.replace(summary, series=list(map(self._series_with_findings, summary.series)))

    def write(self, summary: Summary, labels: Mapping[int, str], scrub: Callable[[str], str]) -> None:
        """Write the page, and remove the data files of the page that it replaces and what a killed run left.

        Args:
            summary: The run's summary, as `with_findings` returns it.
            labels: What to call each series, by its id.
            scrub: Masks the patient's identifiers in a text.
        """
        page = _template().generate(
            rows=index_rows(summary, labels, scrub),
            embedded=self._embedded,
            scripts=self._scripts,
            beside=self._data_folder.name,
            counts=summary.counts,
            provenance=self._provenance,
            date=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
            mark=self._mark,
        )
        try:
            with atomic_write(self._path) as stream:
                stream.writelines(text.encode() for text in page)
            for path in self._data_folder.glob("*.js"):
                if SCRIPT_NAME.fullmatch(path.name) and path.name not in self._scripts.values():
                    path.unlink()
            remove_partials([self._path, *(self._data_folder / name for name in self._scripts.values())])
        except OSError as error:
            raise InputError(f"the report cannot be written: {error_message(error)}") from None

    def _series_with_findings(self, series: SeriesSummary) -> SeriesSummary:
        findings = self._findings.get(series.id, SeriesSection())
        return msgspec.structs.replace(
            series,
            notes=[*series.notes, findings.note] if findings.note else series.notes,
            removed_percent=findings.removed_percent,
            shows_anatomy=findings.shows_anatomy,
        )

    def _store_pictures(self, series_id: int, pictures: str) -> None:
        """Keep a series' pictures for the page or, if that is full, write them to a script in the data folder."""
        if not self._embedded or self._embedded_bytes + len(pictures) < PAGE_BYTES:
            self._embedded[series_id] = pictures
            self._embedded_bytes += len(pictures)
            return
        # The script is named by its content, so that an earlier page never shows these pictures under its own titles.
        content = f"receiveViews({series_id}, {pictures});".encode()
        name = f"series-{series_id}-{sha256(content).hexdigest()[:HASH_DIGITS]}.js"
        with atomic_write(self._data_folder / name) as stream:
            stream.write(content)
        self._scripts[series_id] = name


def _template() -> jinja2.Template:
    """Load page.html, which escapes all that it is given and includes the style sheet and the scripts by `source`."""

    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"snr": format_snr, "share": format_share, "status": format_status}
    return environment.from_string(source("page.html"), {"source": source, "Verdict": Verdict})
