"""From the images and raw files of a survey to jobs that know all their outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import bids
from coil2coil.series.series import Provenance
from coil2coil.study import sidecars
from coil2coil.study.copies import Copy
from coil2coil.study.grouping import group_images
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volumes import Member, VolumeJob
from coil2coil.study.survey import Survey


def volume_jobs(survey: Survey, denoiser: Denoiser) -> tuple[list[VolumeJob], list[Copy]]:
    """The jobs, and the sidecars of images that this run leaves out but that have to name its outputs."""
    options, provenance = survey.options, denoiser.provenance
    picked = [image for image in survey.images if survey.is_picked(image.entry)]
    groups = group_images(
        picked, together=options.together, separately=denoiser.separately, in_data_set=bool(survey.root)
    )
    targets = {one.entry.source: one.entry.target for group in groups for member in group for one in member.written}

    def output_of(source: Path) -> Path | None:
        """From this run or an earlier one."""
        entry = survey.entries.get(source)
        return targets.get(source) or (entry.target if entry and entry.target.is_file() else None)

    def with_sidecars(image: ImageSource) -> ImageSource:
        return replace(image, sidecars=_sidecars(image, survey, output_of, provenance))

    jobs = [VolumeJob(options, (Member(raw),)) for raw in survey.raws if survey.is_picked(raw.entry)]
    for group in groups:
        members = [
            replace(
                member,
                source=with_sidecars(member.source),
                phase=with_sidecars(member.phase) if member.phase and member.writes_phase else member.phase,
            )
            for member in group
        ]
        uses_noise_scan = len(group) == 1 and not denoiser.noise_level
        jobs.append(VolumeJob(options, tuple(members), group[0].source.noise_scan if uses_noise_scan else None))
    left_out = [image for image in survey.images if not survey.is_picked(image.entry)]
    return jobs, _renewals(left_out, survey, output_of, provenance)


def _sidecars(
    image: ImageSource, survey: Survey, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> dict[Path, bytes]:
    carried = survey.carried[image.entry.source]
    if not survey.root:
        return sidecars.as_they_are(image, carried)
    if survey.options.complete:
        return sidecars.of_complete_copy(image, carried, provenance)
    return sidecars.of_derivative(image, carried, survey.root, output_of, provenance)


def _renewals(
    images: Sequence[ImageSource], survey: Survey, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> list[Copy]:
    """A field map of an earlier run may be intended for an image that only this run denoises."""
    if not survey.root or survey.options.complete:
        return []
    settings = survey.options.settings(provenance)
    return [
        Copy(content, path, image.entry.address, settings, image.record_key)
        for image in images
        if "IntendedFor" in image.fields
        for path, content in _sidecars(image, survey, output_of, provenance).items()
        if path == bids.beside(image.entry.target, sidecars.JSON) and path.is_file()
    ]
