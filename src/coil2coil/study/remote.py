"""A job as a task for another process, which has to open the model for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.study.jobs.base import Draw, Job, Observer
from coil2coil.study.outcome import Outcome


@dataclass(frozen=True)
class ModelFile:
    """Where a denoiser's model came from."""

    path: Path | None = None  # None for the bundled one
    device: str = "cpu"


@dataclass(frozen=True)
class JobTask:
    job: Job
    model_file: ModelFile
    model_sha256: str
    settings: Mapping[str, Any]  # the denoiser's other fields
    draw: Draw | None

    @classmethod
    def of(cls, job: Job, denoiser: Denoiser, model_file: ModelFile, draw: Draw | None) -> "JobTask":
        settings = {one.name: getattr(denoiser, one.name) for one in fields(denoiser) if one.name != "model"}
        return cls(job, model_file, denoiser.model.sha256, settings, draw)

    def __call__(self, threads: int) -> tuple[Outcome, dict[int, Any]]:
        """The outcome, and what was drawn of each series."""
        model = replace(_opened(self.model_file, self.model_sha256), threads=threads)
        drawings: dict[int, Any] = {}
        observer = Observer(draw=self.draw, drawn=drawings.__setitem__)
        return self.job.run(Denoiser(model, **self.settings), observer), drawings


@lru_cache(1)
def _opened(file: ModelFile, sha256: str) -> Model:
    model = load_model(file.path, device=file.device)
    if model.sha256 != sha256:
        raise InputError("a worker finds another model than the run began with; leave the model's file as it is")
    return model
