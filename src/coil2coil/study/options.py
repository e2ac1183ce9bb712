"""The options that govern a run, apart from the denoiser's own."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase

from coil2coil.raw.layout import Layout
from coil2coil.series.series import Product, Provenance
from coil2coil.study.record import short_digest


@dataclass(frozen=True)
class Options:
    """Which files a run takes, and what it writes. Most fields are the options of `coil2coil denoise` by that name."""

    products: Sequence[Product] = (Product.DENOISED,)
    overwrite: bool = False
    force: bool = False
    assume_magnitude: bool = False
    keep_dtype: bool = False
    complex: bool = False  # whether raw data are written as complex images
    complete: bool = False
    dry_run: bool = False
    together: bool = False  # joins all inputs that share a grid
    combine_coils: bool = False  # whether per-coil magnitudes and phases give one NIfTI image
    names_are_reused: bool = False  # in a watched folder: an output whose name is taken gets a tagged name
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    participants: Sequence[str] = ()
    layout: Layout = field(default_factory=Layout)

    def settings(self, provenance: Provenance) -> str:
        """Return a hash of the choices that decide a result. An output with another hash is not replaced unasked."""
        return short_digest(**asdict(provenance), keep_dtype=self.keep_dtype, together=self.together)

    def digest(self, provenance: Provenance) -> str:
        """Return a hash of the settings and of every other option that decides what becomes of a selected series."""
        without_selection = replace(self, overwrite=False, dry_run=False, include=(), exclude=(), participants=())
        return short_digest(settings=self.settings(provenance), options=repr(without_selection))

    def reason_to_leave_out(self, number: int | None, description: str) -> str | None:
        """Return why `include` or `exclude` leaves a series out, or None if it is selected.

        A pattern of digits is a series number. Any other is a part of the description, or a shell-style pattern for all
        of it. Upper and lower case count as the same.
        """

        def matches(pattern: str) -> bool:
            if pattern.isdecimal():
                return int(pattern) == number
            text = description.casefold()
            pattern = pattern.casefold()
            return pattern in text or fnmatchcase(text, pattern)

        if self.include and not any(map(matches, self.include)):
            return "not picked by `include`"
        return "left out by `exclude`" if any(map(matches, self.exclude)) else None
