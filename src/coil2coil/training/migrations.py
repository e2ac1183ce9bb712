"""Reading what earlier releases stored: every migration of the model file and of the checkpoint stands here.

Model files
    Format 1 differs from format 2 only by lacking fields and ports that have defaults, so it needs no conversion.

Checkpoints
    Format 1 stored only a hash of the run's settings, and format 2 stores them as named values.

The training cache is not migrated. An entry of an earlier format is made again from its source, under the same name.
"""

import hashlib
from typing import Any

CHECKPOINT_FORMAT = 2

_BUNDLED_MODEL_OF_FORMAT_1 = {
    "origin": "model 3b9586d72866",
    "network": "unet",
    "config": {"neighbours": 3},
    "normalisation": "scale",
    "credits": "those of the model bundled with coil2coil 0.2.0",
}
_HASHED_TEXT_OF_FORMAT_1 = (
    "(Recipe(method={method!r}, preset={preset!r}, network={network!r}, start=None, complex={complex!r}, "
    "seed={seed!r}, learning_rate={learning_rate!r}, batch_size={batch_size!r}), {start[origin]!r}, {scans!r})"
)


def is_same_run(metadata: dict[str, Any], run: dict[str, Any]) -> bool:
    """Say whether a checkpoint of any format belongs to the run that today's code describes as `run`."""
    if metadata["format_version"] > 1:
        return metadata["run"] == run
    if "name" in run:  # The paper's experiments stored the name of the run, and no hash.
        return metadata["identity"] == run["name"]
    return metadata["identity"] == hashlib.sha256(_HASHED_TEXT_OF_FORMAT_1.format(**run).encode()).hexdigest()


def bundled_start(metadata: dict[str, Any]) -> dict[str, Any] | None:
    """Return the `StartingPoint.fields` of the bundled model that a checkpoint's run began from, if it did.

    Format 1 does not say. Its release's bundled model is returned, and `is_same_run` fails if that was not the start.
    """
    if metadata["format_version"] == 1:
        return _BUNDLED_MODEL_OF_FORMAT_1
    return metadata["run"]["start"] if metadata["run"].get("bundled") else None
