"""The `coil2coil cache` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coil2coil.errors import InputError
from coil2coil.training import defaults

DEFAULT_FOLDER = Path(defaults.CACHE_NAME)


def cache(
    folder: Annotated[Path, Argument(help="The folder in which train kept its prepared scans.")] = DEFAULT_FOLDER,
    clear: Annotated[bool, Option("--clear", help="Remove the prepared scans, and nothing else.")] = False,
) -> None:
    """Show or empty the training cache, which holds the images of the scans."""
    from coil2coil.training.data import cache_eviction

    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; the cache lies beside the model unless train was given another")
    sizes = cache_eviction.entry_sizes(folder).values()
    if clear:
        cache_eviction.clear(folder)
    print(f"{'Removed' if clear else 'It holds'} the images of {len(sizes)} scans, {sum(sizes):.2f} GB.")
