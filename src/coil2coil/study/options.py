"""What decides a run, though not its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from coil2coil.raw.layout import Layout
from coil2coil.series.series import Product


@dataclass(frozen=True)
class Options:
    products: Sequence[Product] = (Product.DENOISED,)
    overwrite: bool = False
    force: bool = False
    assume_magnitude: bool = False
    keep_dtype: bool = False
    complex: bool = False  # of raw data
    complete: bool = False
    dry_run: bool = False
    shallow: bool = False  # leaves out the folders within a folder
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    participants: Sequence[str] = ()
    layout: Layout = field(default_factory=Layout)

    def reason_to_leave_out(self, number: int | None, description: str) -> str | None:
        def matches(pattern: str) -> bool:
            if pattern.isdecimal():
                return int(pattern) == number
            text, pattern = description.casefold(), pattern.casefold()
            return pattern in text or fnmatchcase(text, pattern)

        if self.include and not any(map(matches, self.include)):
            return "not picked by `include`"
        return "left out by `exclude`" if any(map(matches, self.exclude)) else None
