"""`coil2coil cache`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coil2coil.errors import InputError


def cache(
    folder: Annotated[Path, Argument(help="The folder in which train kept its prepared scans.")] = Path(
        "coil2coil-cache"
    ),
    clear: Annotated[bool, Option("--clear", help="Remove the prepared scans, and nothing else.")] = False,
) -> None:
    """Show or empty the training cache, which holds the images of the scans."""
    from coil2coil.training import upkeep

    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; the cache lies beside the model unless train was given another")
    sizes = upkeep.entries(folder).values()
    if clear:
        upkeep.clear(folder)
    print(f"{'Removed' if clear else 'It holds'} the images of {len(sizes)} scans, {sum(sizes):.2f} GB.")
