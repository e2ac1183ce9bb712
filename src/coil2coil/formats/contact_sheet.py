"""Drawing a contact sheet: titled images side by side in one PNG."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

# In pixels.
TITLE_HEIGHT = 30
TITLE_GAP = 8
FONT_SIZE = 15
GAP = 6


@dataclass(frozen=True)
class Panel:
    """One titled image, whose values are windowed from `black` to `white`."""

    title: str
    values: np.ndarray
    """(rows, columns). Complex values are drawn as their phase, on a colour wheel."""
    black: float = 0
    white: float = 1

    def image(self) -> Image.Image:
        """Draw the values in 8 bits: grey for real ones, and three cosines 120° apart for a phase."""
        if np.iscomplexobj(self.values):
            levels = 0.5 + 0.5 * np.cos(np.angle(self.values)[..., None] + 2 * np.pi / 3 * np.arange(3))
        else:
            levels = np.interp(self.values, (self.black, self.white), (0, 1))
        return Image.fromarray(np.rint(255 * levels).astype(np.uint8))


def contact_sheet(rows: Sequence[Sequence[Panel]], side: int) -> bytes:
    """A PNG of panels that all have one shape, each with `side` pixels along its longer side."""
    n_rows, n_columns = rows[0][0].values.shape
    height = max(1, side * n_rows // max(n_rows, n_columns))
    width = max(1, side * n_columns // max(n_rows, n_columns))
    across = max(width, 3 * side // 4) + GAP  # a narrow image still needs room for its title
    down = height + TITLE_HEIGHT + GAP
    sheet = Image.new("RGB", (across * max(map(len, rows)), down * len(rows)))
    for row, panels in enumerate(rows):
        for column, panel in enumerate(panels):
            middle, top = column * across + across // 2, row * down + TITLE_HEIGHT
            sheet.paste(panel.image().resize((width, height), Image.Resampling.BOX), (middle - width // 2, top))
            ImageDraw.Draw(sheet).text(
                (middle, top - TITLE_GAP), panel.title, "white", anchor="ms", font_size=FONT_SIZE
            )
    buffer = BytesIO()
    sheet.save(buffer, "PNG")
    return buffer.getvalue()
