"""Wrapping a job as a task for another process, which has to open the model for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.study.jobs.base import Job, Observer, SectionMaker
from coil2coil.study.outcome import Outcome


@dataclass(frozen=True)
class ModelFile:
    """Where a worker finds the run's model, and on which device it runs it."""

    path: Path | None = None  # None for the bundled one
    device: str = "cpu"


class JobResult(NamedTuple):
    """What a worker sends back."""

    outcome: Outcome
    sections: dict[int, Any]  # what `Observer.make_section` made of each series, by its id


@dataclass(frozen=True)
class JobTask:
    """A job with all that is needed to rebuild its denoiser, since an open model cannot be pickled."""

    job: Job
    model_file: ModelFile
    model_sha256: str
    settings: Mapping[str, Any]  # the denoiser's other fields
    make_section: SectionMaker | None

    @classmethod
    def of(cls, job: Job, denoiser: Denoiser, model_file: ModelFile, make_section: SectionMaker | None) -> "JobTask":
        settings = {one.name: getattr(denoiser, one.name) for one in fields(denoiser) if one.name != "model"}
        return cls(job, model_file, denoiser.model.sha256, settings, make_section)

    def __call__(self, threads: int) -> JobResult:
        """Run the job in this process, on so many threads."""
        model = replace(_load_once(self.model_file, self.model_sha256), threads=threads)
        sections: dict[int, Any] = {}
        observer = Observer(make_section=self.make_section, on_section=sections.__setitem__)
        outcome = self.job.run(Denoiser(model, **self.settings), observer)
        return JobResult(outcome, sections)


@lru_cache(1)
def _load_once(file: ModelFile, sha256: str) -> Model:
    """Open the model, once for all the jobs of a worker, and check that it is the one that the run began with."""
    model = load_model(file.path, device=file.device)
    if model.sha256 != sha256:
        raise InputError("a worker finds another model than the run began with; leave the model's file as it is")
    return model
