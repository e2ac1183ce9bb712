"""The options of the denoiser that `denoise` and the servers share, so that each is described in one way."""

from typing import Annotated

from typer import Option

ModelOption = Annotated[str | None, Option(metavar="FILE", help="A model file, in place of the bundled one.")]
NoiseLevelOption = Annotated[
    str | None, Option(metavar="NUMBER|FILE", help="The noise's standard deviation, or a map of it, if known.")
]
# A server's settings file may also give these, so their types and defaults differ between the commands.
STRENGTH_HELP = "From 0, which returns the input, to 1."
NOISE_SCAN_HELP = "Measure the noise level in this scan without RF."
KEEP_FLOOR_HELP = "Leave the Rician noise floor in the images."
