"""The `coil2coil` command: registers the subcommands and turns errors into one line."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from coil2coil import __version__
from coil2coil.allocation import tune_allocation
from coil2coil.cli.cache import cache
from coil2coil.cli.demo import demo
from coil2coil.cli.denoise import denoise
from coil2coil.cli.evaluate import evaluate
from coil2coil.cli.flag_names import with_flags
from coil2coil.cli.inspect import inspect
from coil2coil.cli.serve import serve
from coil2coil.cli.simulate import simulate
from coil2coil.cli.train import train
from coil2coil.errors import InputError
from coil2coil.privacy import silence_libraries

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo)
app.command()(denoise)
app.command()(train)
app.command()(inspect)
app.command()(evaluate)
app.command()(simulate)
app.command()(cache)
app.add_typer(serve, name="serve")


def show_version(wanted: bool) -> None:
    """Print the version and end, if `--version` was given."""
    if wanted:
        from coil2coil.denoising.model import load_model

        print(f"coil2coil {__version__}, model {load_model().sha256[:12]}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Print the version and the bundled model's hash.")
    ] = False,
) -> None:
    """Remove noise from MR images. Research software, not a medical device."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command. An error that the user can mend ends it with one line and the exit code 1."""
    atexit.register(gc.freeze)  # a last garbage collection through every imported module would slow the exit
    tune_allocation()
    silence_libraries()
    warnings.filterwarnings("ignore", module="joblib")  # it remarks on workers that it renews and tasks that we abandon
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a redirected output may have any encoding
    try:
        app(arguments)
    except (InputError, OSError) as error:
        one_line = " ".join(str(error).split())
        sys.exit(f"coil2coil: {with_flags(one_line)}")
    except MemoryError:
        sys.exit("coil2coil: there is not enough memory; close other programs or use a larger machine")
