"""The choices that govern a run, apart from the denoiser's own."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase

from coil2coil.raw.layout import Layout
from coil2coil.series.series import Product, Provenance
from coil2coil.study.record import short_digest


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
    together: bool = False  # joins all inputs that share a grid
    combine_coils: bool = False  # per-coil magnitudes and phases give one NIfTI image; a server keeps them as they came
    names_are_reused: bool = False  # as in a watched folder, where an output goes beside what is in its place
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    participants: Sequence[str] = ()
    layout: Layout = field(default_factory=Layout)

    def settings(self, provenance: Provenance) -> str:
        """A hash of the choices that decide a result. An output of other choices is not replaced unasked."""
        return short_digest(**asdict(provenance), keep_dtype=self.keep_dtype, together=self.together)

    def digest(self, provenance: Provenance) -> str:
        """A hash of the settings and of all else that decides what becomes of a series that is picked."""
        reading = replace(self, overwrite=False, dry_run=False, include=(), exclude=(), participants=())
        return short_digest(settings=self.settings(provenance), options=repr(reading))

    def reason_to_leave_out(self, number: int | None, description: str) -> str | None:
        def matches(pattern: str) -> bool:
            if pattern.isdecimal():
                return int(pattern) == number
            text, pattern = description.casefold(), pattern.casefold()
            return pattern in text or fnmatchcase(text, pattern)

        if self.include and not any(map(matches, self.include)):
            return "not picked by `include`"
        return "left out by `exclude`" if any(map(matches, self.exclude)) else None
