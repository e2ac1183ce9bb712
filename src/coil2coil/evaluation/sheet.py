"""Laying titled images out in one picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

TITLE_HEIGHT, GAP = 30, 6


@dataclass(frozen=True)
class Panel:
    title: str
    values: np.ndarray
    """(rows, columns). Complex values are drawn as their phase, on a colour wheel."""
    black: float = 0
    white: float = 1

    def image(self) -> Image.Image:
        if np.iscomplexobj(self.values):
            levels = 0.5 + 0.5 * np.cos(np.angle(self.values)[..., None] + 2 * np.pi / 3 * np.arange(3))
        else:
            levels = np.interp(self.values, (self.black, self.white), (0, 1))
        return Image.fromarray(np.rint(255 * levels).astype(np.uint8))


def contact_sheet(rows: Sequence[Sequence[Panel]], side: int) -> bytes:
    """A PNG of panels that all have one shape, each with `side` pixels along its longer side."""
    shape = rows[0][0].values.shape
    height, width = (max(1, side * n // max(shape)) for n in shape)
    across, down = max(width, 3 * side // 4) + GAP, height + TITLE_HEIGHT + GAP
    sheet = Image.new("RGB", (across * max(map(len, rows)), down * len(rows)))
    for row, panels in enumerate(rows):
        for column, panel in enumerate(panels):
            middle, top = column * across + across // 2, row * down + TITLE_HEIGHT
            sheet.paste(panel.image().resize((width, height), Image.Resampling.BOX), (middle - width // 2, top))
            ImageDraw.Draw(sheet).text((middle, top - 8), panel.title, "white", anchor="ms", font_size=15)
    buffer = BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()
