"""`coil2coil-bids`: translates the command line of the BIDS Apps specification into that of `coil2coil denoise`."""

import sys
from pathlib import Path

from coil2coil.cli import main as command

USAGE = """usage: coil2coil-bids BIDS_DIR OUTPUT_DIR participant [--participant_label LABEL ...] [OPTION ...]

Denoise a BIDS data set. The options are those of `coil2coil denoise`, spelled with - or _; --complete writes a whole
data set that another BIDS App takes in place of the original."""
ALIASES = {"-v": "--version", "--n-cpus": "--threads", "--nprocs": "--threads"}
IGNORED_FLAG = "--skip-bids-validator"
"""BIDS Apps accept this flag. No validator is run in any case."""
WRONG_USAGE = 2


def main() -> None:
    """Check the three positional arguments, and pass all else on to `coil2coil denoise`."""
    words = [_normalise_flag(word) for word in sys.argv[1:]]
    if {"-h", "--help"}.intersection(words):
        print(USAGE)
        sys.exit(0)
    if "--version" in words:
        command.main(["--version"])
    match words:
        case [bids_dir, output_dir, "participant", *options]:
            if not Path(bids_dir, "dataset_description.json").is_file():
                sys.exit("coil2coil: BIDS_DIR has no dataset_description.json; give the data set's top folder")
            options = [word for word in options if word != IGNORED_FLAG]
            command.main(["denoise", bids_dir, "-o", output_dir, *options])
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(WRONG_USAGE)


def _normalise_flag(word: str) -> str:
    """Spell a flag as `coil2coil denoise` does, with hyphens and without an alias. Any other word stays as it is."""
    flag, equals, value = word.partition("=")
    flag = flag.replace("_", "-") if word.startswith("--") else flag
    return ALIASES.get(flag, flag) + equals + value
