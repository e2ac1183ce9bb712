"""`coil2coil-bids`: the form that the BIDS Apps specification gives."""

import sys
from pathlib import Path

from coil2coil.cli import main as command

USAGE = """usage: coil2coil-bids BIDS_DIR OUTPUT_DIR participant [--participant_label LABEL ...] [OPTION ...]

Denoise a BIDS data set. The options are those of `coil2coil denoise`, spelled with - or _; --complete writes a whole
data set that another BIDS App takes in place of the original."""
ALIASES = {"-v": "--version", "--n-cpus": "--threads", "--nprocs": "--threads"}


def main() -> None:
    words = [_respelled(word) for word in sys.argv[1:]]
    if {"-h", "--help"}.intersection(words):
        print(USAGE)
        sys.exit(0)
    if "--version" in words:
        command.main(["--version"])
    if len(words) < 3 or words[2] != "participant":
        print(USAGE, file=sys.stderr)
        sys.exit(2)
    if not Path(words[0], "dataset_description.json").is_file():
        sys.exit("coil2coil: BIDS_DIR has no dataset_description.json; give the data set's top folder")
    command.main(
        ["denoise", words[0], "-o", words[1], *(word for word in words[3:] if word != "--skip-bids-validator")]
    )


def _respelled(word: str) -> str:
    flag, equals, value = word.partition("=")
    flag = flag.replace("_", "-") if word.startswith("--") else flag
    return ALIASES.get(flag, flag) + equals + value
