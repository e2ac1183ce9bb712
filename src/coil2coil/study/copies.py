"""Files that go into the output without being denoised: a data set's own, and all else in a complete copy."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from coil2coil.study.options import Options
from coil2coil.study.outputs import Judge, Output, with_content, writing
from coil2coil.study.record import Origin, Records, short_digest


@dataclass(frozen=True)
class Copy:
    content: Path | bytes
    target: Path
    address: str  # of what it is made from, as `Entry.address` gives it
    settings: str = ""  # where the content depends on them
    record_key: str = "copies"  # so all the copies in a folder share one file of the record

    def write(self, records: Records, options: Options) -> None:
        """Write it under the same rule as any output."""
        origin = Origin((short_digest(address=self.address),), self.settings, "", (), "")
        output = with_content(Output(self.target, records.of(self.target, self.record_key), origin), self.content)
        judge = Judge([output], overwrite=options.overwrite)
        needed = judge.to_write(judge.place([output]))
        with writing([] if options.dry_run else needed) as streams:
            for stream in streams.values():
                if isinstance(self.content, bytes):
                    stream.write(self.content)
                else:
                    with self.content.open("rb") as original:
                        shutil.copyfileobj(original, stream)
