"""Sorting volume files and raw files into jobs, each of which knows all its outputs and their sidecars."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import bids
from coil2coil.series.series import Provenance
from coil2coil.study import sidecars
from coil2coil.study.copies import Copy
from coil2coil.study.inventory import Inventory
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volumes import Member, VolumeJob
from coil2coil.study.volume_grouping import group_images


def volume_jobs(inventory: Inventory, denoiser: Denoiser) -> tuple[list[VolumeJob], list[Copy]]:
    """Return the jobs, and the `Plan.renewals`: sidecars of unselected images that must name this run's outputs."""
    options = inventory.options
    provenance = denoiser.provenance
    picked = [image for image in inventory.images if inventory.is_picked(image.entry)]
    groups = group_images(
        picked, together=options.together, separately=denoiser.separately, in_data_set=bool(inventory.root)
    )
    targets = {one.entry.source: one.entry.target for group in groups for member in group for one in member.written}

    def output_of(source: Path) -> Path | None:
        """Return the denoised image of an input, from this run or an earlier one, or None if it has none."""
        entry = inventory.entries.get(source)
        return targets.get(source) or (entry.target if entry and entry.target.is_file() else None)

    def with_sidecars(image: ImageSource) -> ImageSource:
        return replace(image, sidecars=_sidecars(image, inventory, output_of, provenance))

    jobs = [VolumeJob(options, (Member(raw),)) for raw in inventory.raws if inventory.is_picked(raw.entry)]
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
    left_out = [image for image in inventory.images if not inventory.is_picked(image.entry)]
    return jobs, _field_map_sidecar_updates(left_out, inventory, output_of, provenance)


def _sidecars(
    image: ImageSource, inventory: Inventory, output_of: Callable[[Path], Path | None], provenance: Provenance
) -> dict[Path, bytes]:
    """Return the sidecars of an image's outputs, as the kind of output folder calls for."""
    inputs = inventory.sidecars[image.entry.source]
    if not inventory.root:
        return sidecars.for_plain_output(image, inputs)
    if inventory.options.complete:
        return sidecars.for_complete_copy(image, inputs, provenance)
    return sidecars.for_derivative(image, inputs, inventory.root, output_of, provenance)


def _field_map_sidecar_updates(
    images: Sequence[ImageSource],
    inventory: Inventory,
    output_of: Callable[[Path], Path | None],
    provenance: Provenance,
) -> list[Copy]:
    """Plan to rewrite the JSON sidecars of field maps that an earlier run wrote into a BIDS derivative.

    Their `IntendedFor` may name an image that only this run denoises, and must then point to that image's output.
    """
    if not inventory.root or inventory.options.complete:
        return []
    settings = inventory.options.settings(provenance)
    return [
        Copy(content, path, image.entry.address, settings, image.record_key)
        for image in images
        if "IntendedFor" in image.fields
        for path, content in _sidecars(image, inventory, output_of, provenance).items()
        if path == bids.beside(image.entry.target, sidecars.JSON) and path.is_file()
    ]
