"""Writing files that are not denoised: a BIDS data set's top-level files, and all else in a complete copy."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from coil2coil.study.options import Options
from coil2coil.study.outputs import Output, OverwritePolicy, with_content, writing
from coil2coil.study.record import Origin, Records, short_digest


@dataclass(frozen=True)
class Copy:
    """A file whose content is known beforehand, as another file or as bytes."""

    content: Path | bytes
    target: Path
    address: str  # of what it is made from, as `Entry.address` gives it
    settings: str = ""  # a hash of the run's settings, if the content depends on them
    record_key: str = "copies"  # so all the copies in a folder share one file of the record

    def write(self, records: Records, options: Options) -> None:
        """Write the file unless it is up to date. InputError is raised if a file that may not be replaced is there."""
        origin = Origin(
            source=(short_digest(address=self.address),), settings=self.settings, pixels="", shares=(), header=""
        )
        output = with_content(Output(self.target, records.of(self.target, self.record_key), origin), self.content)
        policy = OverwritePolicy([output], overwrite=options.overwrite)
        needed = policy.to_write(policy.check([output]))
        with writing([] if options.dry_run else needed) as streams:
            for stream in streams.values():
                if isinstance(self.content, bytes):
                    stream.write(self.content)
                else:
                    with self.content.open("rb") as original:
                        shutil.copyfileobj(original, stream)
