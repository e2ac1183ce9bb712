"""Finding the per-coil images of a survey, which are combined and denoised as one raw scan."""

from dataclasses import replace

from coil2coil.formats import bids
from coil2coil.raw.coil_images import CoilImages, find_coil_images
from coil2coil.study.jobs.raw_source import RawSource
from coil2coil.study.outcome import Entry, FileOutcome, Status
from coil2coil.study.record import input_stamp
from coil2coil.study.survey import Survey

COMBINED = "one coil's image, which goes into the combined image; `separately=True` keeps the coils apart"


def combine_coils(survey: Survey) -> None:
    """Replace each whole set of per-coil images by one raw source. Its first file stands for it in the summary."""
    fields = {image.entry.source: dict(image.fields) for image in survey.images if survey.is_picked(image.entry)}
    instances = {dicom.entry.source: dicom.instance for dicom in survey.dicoms if survey.is_picked(dicom.entry)}
    taken = set()
    for coils in find_coil_images(fields, instances):
        if not coils.has_phase:
            continue
        first, *others = files = [path for path in coils.source.files if path in survey.entries]
        survey.entries[first] = entry = _combined_entry(survey, survey.entries[first], coils)
        survey.settled.pop(first, None)
        survey.settled |= {path: FileOutcome(survey.entries[path], Status.SKIPPED, COMBINED) for path in others}
        stamp, options = input_stamp(coils.source.files), survey.options
        survey.raws.append(RawSource(entry, stamp, options.layout, options.complex, False, coils.source))
        taken.update(files)
    survey.images = [image for image in survey.images if image.entry.source not in taken]
    survey.dicoms = [dicom for dicom in survey.dicoms if dicom.entry.source not in taken]


def _combined_entry(survey: Survey, first: Entry, coils: CoilImages) -> Entry:
    """Its outputs lie where those of the set's first file would have."""
    name = bids.derived_name(f"{coils.stem}.nii.gz", "combined") if survey.root else f"{coils.stem}_combined.nii.gz"
    is_derivative = survey.root and not survey.options.complete
    outputs = {
        product: path.with_name(bids.derived_name(name, product) if is_derivative else name)
        for product, path in first.outputs.items()
    }
    assert first.series is not None
    series = survey.series[first.series - 1]
    survey.series.append(replace(series, id=len(survey.series) + 1, name="Combined coils", source_uid=None))
    return replace(first, outputs=outputs, series=len(survey.series))
