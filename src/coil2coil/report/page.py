"""One self-contained HTML page that shows what was removed from each series."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from io import BytesIO
from math import ceil, isqrt
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from coil2coil.report.residual import Residual, measure_residual
from coil2coil.series.geometry import spread
from coil2coil.series.series import Result, Series

PICTURE_BYTES = 20_000_000  # of all pictures together
MAX_PICTURED = 40
MAX_ROWS = 2000
MAX_VOLUMES = 4  # of one series
MAX_SLICES = 24
MAX_SIDE = 512
BYTES_PER_PIXEL = 4.2  # at worst: three pictures that do not compress, in base64


@dataclass
class Row:
    """`comparisons(n)` reads up to n of the series' volumes. All text must already be free of identifiers."""

    id: int
    label: str
    comparisons: Callable[[int], Iterator[tuple[Series, Result]]]
    notes: Sequence[str] = ()
    may_be_shown: bool = True
    residual: Residual = field(default=Residual(0, 0, 0), init=False)

    def measure(self) -> None:
        """Set `residual` to that of the sampled volume in which anatomy shows most."""
        found = (measure_residual(sample.before, sample.after) for sample in _samples(self))
        self.residual = max(found, key=lambda one: (one.edge_loss, one.rms), default=self.residual)


@dataclass(frozen=True)
class _Sample:
    """Some slices of a volume, as (n_slices, rows, columns)."""

    before: np.ndarray
    after: np.ndarray
    captions: list[str]
    aspect: float  # a picture's width over its height, in millimetres


def render(series: list[Row], *, settings: str, left_out: Sequence[tuple[str, str, int]], mark: str) -> str:
    """The page for measured series. `left_out` holds (status, reason, number of files); `mark` goes in its head."""
    ranked = sorted(series, key=lambda one: not one.residual.shows_anatomy)
    pictured = [one for one in ranked if one.may_be_shown][:MAX_PICTURED]
    pictures = {one.id: _pictures(one, PICTURE_BYTES // len(pictured)) for one in pictured}
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return template.render(
        rows=sorted(ranked[:MAX_ROWS], key=lambda one: one.id),
        n_series=len(series),
        n_flagged=sum(one.residual.shows_anatomy for one in series),
        pictures=pictures,
        settings=settings,
        left_out=left_out[:MAX_ROWS],
        mark=mark,
    )


def _samples(series: Row) -> Iterator[_Sample]:
    for number, (source, result) in enumerate(series.comparisons(MAX_VOLUMES), 1):
        count, height, width = source.upright(result.source).shape
        chosen = spread(count, MAX_SLICES)
        before, after = (source.upright(volume)[chosen] for volume in (result.source, result.image))
        if np.iscomplexobj(before):
            before, after = np.abs(before), np.abs(after)
        captions = [f"sample volume {number}, slice {index + 1} of {count}" for index in chosen]
        yield _Sample(before, after, captions, width / height / source.slicing.aspect)


def _pictures(series: Row, allowance: int) -> list[dict[str, Any]]:
    """As many slices as fit in `allowance` bytes. Large ones keep every n-th pixel: averaging would hide the noise."""
    side = min(MAX_SIDE, isqrt(int(allowance / BYTES_PER_PIXEL)))
    slices = []
    for sample in _samples(series):
        step = ceil(max(sample.before.shape[1:]) / side)
        before, after = (
            np.nan_to_num(stack[:, ::step, ::step], posinf=0, neginf=0) for stack in (sample.before, sample.after)
        )
        values = before[before != 0] if before.any() else before
        window = (min(0.0, np.percentile(values, 0.5)), np.percentile(values, 99.5))
        reach = 3 * measure_residual(before, after).rms
        for old, new, caption in zip(before, after, sample.captions, strict=True):
            grey = {"before": _grey(old, *window), "after": _grey(new, *window)}
            grey["residual"] = _grey(old - new, -reach, reach)
            slices.append(
                (grey, {"caption": caption, "aspect": sample.aspect, "window": window, "reach": reach, "step": step})
            )
    largest = max((grey["before"].size for grey, _ in slices), default=1)
    count = min(MAX_SLICES, max(1, int(allowance / (BYTES_PER_PIXEL * largest))))
    chosen = (slices[index] for index in spread(len(slices), count))
    return [facts | {name: _png(picture) for name, picture in grey.items()} for grey, facts in chosen]


def _grey(values: np.ndarray, black: float, white: float) -> np.ndarray:
    share = (values - black) / (white - black) if white > black else np.full(values.shape, 0.5)
    return np.rint(255 * share.clip(0, 1)).astype(np.uint8)


def _png(picture: np.ndarray) -> str:
    encoded = BytesIO()
    Image.fromarray(picture).save(encoded, "PNG", compress_level=3)
    return f"data:image/png;base64,{b64encode(encoded.getvalue()).decode()}"
