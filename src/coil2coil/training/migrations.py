"""Reading what earlier releases stored: every migration of the model file and of the checkpoint stands here.

Model files
    Format 1 differs from format 2 only by lacking fields and ports that have defaults, so it needs no conversion.
    A blind-spot network without the setting `published` is that of "ssdn-local", though its card may say "ssdn".

Checkpoints
    Format 1 stored only a hash of the run's settings, and later ones store them as named values. In formats 1 and 2,
    the method "ssdn" is the one that is now called "ssdn-local", and a U-Net that was trained from scratch is the one
    that is now called "unet-small".

The training cache is not migrated. An entry of an earlier format is made again from its source, under the same name.
"""

import hashlib
from typing import Any

from coil2coil.denoising.info import ModelInfo

CHECKPOINT_FORMAT = 3
_FIRST_FORMAT_WITH_PUBLISHED_SSDN = 3
SSDN, SSDN_LOCAL = "ssdn", "ssdn-local"
UNET_OF_FORMAT_1 = "unet-small"
"""The shape of a U-Net from scratch in format 1, which does not store it."""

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
    if metadata["format_version"] < _FIRST_FORMAT_WITH_PUBLISHED_SSDN:
        if run.get("method") == SSDN:  # The published one did not exist yet.
            return False
        run = run | {key: run[key].replace(SSDN_LOCAL, SSDN) for key in ("method", "name") if run.get(key)}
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


def stored_start(metadata: dict[str, Any]) -> dict[str, Any] | None:
    """Return the `StartingPoint.fields` of a checkpoint's run, or None if its format does not have them."""
    return metadata.get("run", {}).get("start")


def model_is_of_ssdn_local(info: ModelInfo) -> bool:
    """Say whether a model file holds the network of "ssdn-local", whatever its card calls the method."""
    return info.network == "ssdn" and not info.config.get("published")


def checkpoint_is_of_ssdn_local(metadata: dict[str, Any]) -> bool:
    """Say whether a checkpoint, if it is of either SSDN, is of "ssdn-local"."""
    return metadata["format_version"] < _FIRST_FORMAT_WITH_PUBLISHED_SSDN or metadata["run"].get("method") == SSDN_LOCAL
