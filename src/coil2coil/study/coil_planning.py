"""Finding the sets of per-coil images among a run's files. Each set is combined and denoised as one raw scan."""

from dataclasses import replace

from coil2coil.formats import bids
from coil2coil.raw.per_coil_images import CoilImages, find_coil_images
from coil2coil.study.inventory import Inventory
from coil2coil.study.jobs.raw_source import RawSource
from coil2coil.study.outcome import Entry, FileOutcome, Status
from coil2coil.study.record import input_stamp

COMBINED = "one coil's image, which goes into the combined image; `separately=True` keeps the coils apart"


def combine_coils(inventory: Inventory) -> None:
    """Replace each complete set of per-coil magnitudes and phases in `inventory` by one raw source.

    The set's first file stands for the combined image in the summary, and the others are listed as skipped.
    """
    fields = {image.entry.source: dict(image.fields) for image in inventory.images if inventory.is_picked(image.entry)}
    instances = {dicom.entry.source: dicom.instance for dicom in inventory.dicoms if inventory.is_picked(dicom.entry)}
    taken = set()
    for coils in find_coil_images(fields, instances):
        if not coils.has_phase:
            continue
        files = [path for path in coils.source.files if path in inventory.entries]
        first, *others = files
        entry = _combined_entry(inventory, inventory.entries[first], coils)
        inventory.entries[first] = entry
        inventory.settled.pop(first, None)
        inventory.settled |= {path: FileOutcome(inventory.entries[path], Status.SKIPPED, COMBINED) for path in others}
        source = RawSource(
            entry,
            input_stamp(coils.source.files),
            inventory.options.layout,
            keeps_phase=inventory.options.complex,
            was_named=False,
            coil_images=coils.source,
        )
        inventory.raws.append(source)
        taken.update(files)
    inventory.images = [image for image in inventory.images if image.entry.source not in taken]
    inventory.dicoms = [dicom for dicom in inventory.dicoms if dicom.entry.source not in taken]


def _combined_entry(inventory: Inventory, first: Entry, coils: CoilImages) -> Entry:
    """Add a series for the combined image, and return its entry, with outputs in the folders of the first file's."""
    name = bids.derived_name(f"{coils.stem}.nii.gz", "combined") if inventory.root else f"{coils.stem}_combined.nii.gz"
    is_derivative = inventory.root and not inventory.options.complete
    outputs = {
        product: path.with_name(bids.derived_name(name, product) if is_derivative else name)
        for product, path in first.outputs.items()
    }
    assert first.series is not None
    series = inventory.series[first.series - 1]
    inventory.series.append(replace(series, id=len(inventory.series) + 1, name="Combined coils", source_uid=None))
    return replace(first, outputs=outputs, series=len(inventory.series))
