"""dcm2niix, MRtrix3 and SimpleITK read the output of every real export as they read its source, but for the pixels."""

import json
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import SimpleITK
from exports import denoise, enhanced, frame, item, network, read, save, stored, tool

from coil2coil.formats.dicom.series_numbers import FIRST_DIGITS, derived_number
from coil2coil.series.series import Product

DERIVED_FIELDS = {"ImageType", "SeriesNumber", "SeriesDescription", "RawImage"}


def unchanged(stack, voxel_size):
    return stack


def dcm2niix(path):
    """Each image that it makes: the header, the voxels, the sidecar and the gradient tables."""
    folder = path.with_name(f"{path.name}_converted")
    folder.mkdir()
    subprocess.run([tool("dcm2niix"), "-g", "i", "-f", "image_%e", "-o", folder, path], capture_output=True, timeout=60)
    found = {}
    for file in folder.iterdir():
        if file.suffix == ".json":
            fields = json.loads(file.read_bytes().decode("latin-1"))
            if not read(next(path.glob("[!.]*"))).get("ProtocolName"):  # it then gives the description as the protocol
                fields.pop("ProtocolName", None)
            found |= {(file.name, key): value for key, value in fields.items() if key not in DERIVED_FIELDS}
        else:
            found[file.name] = file.read_bytes()
    return found


def mrtrix(path):
    """The header as mrinfo gives it. It asks which series to read if it finds several, hence the answers."""
    report = path.with_name(f"{path.name}.json")
    command = [tool("mrinfo"), "-quiet", path, "-json_all", report]
    if subprocess.run(command, input=b"0\nq\n", capture_output=True, timeout=60).returncode:
        return {}
    fields = json.loads(report.read_bytes().decode("latin-1"))
    fields |= fields.pop("keyval") or {}
    fields["datatype"] = fields["datatype"].replace("BE", "LE")
    storage = ("datatype", "intensity_offset", "intensity_scale") if path.is_file() else ()  # NIfTI becomes float32
    return {key: value for key, value in fields.items() if key not in ("name", "comments", *storage)}


def itk(path):
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else [path]
    try:
        image = SimpleITK.ReadImage(files if len(files) > 1 else files[0])
    except (RuntimeError, IndexError):
        return {}
    geometry = {"origin": image.GetOrigin(), "spacing": image.GetSpacing(), "direction": image.GetDirection()}
    mean = SimpleITK.GetArrayFromImage(image).mean(dtype=float)
    return geometry | {"size": image.GetSize(), "mean": f"{mean:.5g}"}


def series_pairs(source, output, scratch):
    """Each series that was denoised, as a file or a folder of its own, before and after."""
    members = defaultdict(list)
    for after in sorted(path for path in output.rglob("*") if path.is_file() and not path.name.startswith(".")):
        name = after.relative_to(output)
        members[name if name.suffix == ".nii" else (name.parent, read(after).SeriesInstanceUID)].append(name)
    for index, names in enumerate(members.values()):
        pair = [scratch / f"{index}{side}" for side in ("before", "after")]
        for place, top in zip(pair, (source, output), strict=True):
            place.mkdir()
            for name in names:
                shutil.copyfile(top / name, place / name.name)
        yield [place / names[0].name for place in pair] if names[0].suffix == ".nii" else pair


def differences(before, after):
    """By each tool that reads the source, the facts that it reads otherwise from the output."""
    found = {}
    for reader in (mrtrix, itk) if before.is_file() else (dcm2niix, mrtrix, itk):
        if expected := reader(before):
            actual = reader(after)
            found[reader.__name__] = {
                key: (str(expected.get(key))[:150], str(actual.get(key))[:150])
                for key in expected | actual
                if expected.get(key) != actual.get(key)
            }
    return found


def state_lengths(dataset):
    """As Canon and DCMTK write it: each sequence and item states its length, and has no delimiter."""
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = False
            for member in element.value:
                member.is_undefined_length_sequence_item = False
    return dataset


def check_read_alike(source, scratch):
    """Gives the names of the tools that could read some source."""
    with network(unchanged):
        denoise(source, scratch / "out", "--strength", 0)  # or noise beyond an acquired band would be removed
    readers = set()
    for before, after in series_pairs(source, scratch / "out", scratch):
        found = differences(before, after)
        assert not any(found.values()), (source.name, found)
        readers |= found.keys()
    return readers


def test_each_tool_reads_every_real_output_as_it_reads_the_source(data, tmp_path):
    readers = {folder.name: check_read_alike(folder, tmp_path / folder.name) for folder in (data / "formats").iterdir()}
    assert min(map(len, readers.values())) >= 2, readers


@pytest.mark.parametrize("name", ["siemens_xa30_enhanced/fieldmap", "siemens_xa60_dicomdir/DICOM"])
def test_the_same_holds_for_enhanced_images_that_state_their_lengths(data, tmp_path, name):
    for path in filter(Path.is_file, (data / "formats" / name).rglob("*")):
        save(tmp_path / "in" / path.name, state_lengths(read(path)))
    assert len(check_read_alike(tmp_path / "in", tmp_path)) == 3


def test_every_sequence_that_is_added_ends_in_a_delimiter(tmp_path):
    frames = [frame(3 * z, "PHASE" if z == 3 else "MAGNITUDE") for z in range(4)]
    source = save(tmp_path / "in.dcm", enhanced(stored(), frames))
    with network(unchanged):
        denoise(source, tmp_path / "out.dcm")
    own = {element.tag for element in read(source).iterall()}
    added = [one for one in read(tmp_path / "out.dcm").iterall() if one.VR == "SQ" and one.tag not in own]
    assert len(added) > 10 and all(one.is_undefined_length for one in added)
    assert all(member.is_undefined_length_sequence_item for one in added for member in one.value)


STUDIES = {
    "SIEMENS": [*range(1, 200), *range(1000, 99_000, 1000), *range(7001, 7400)],
    "CANON_MEC": [*range(1000, 150_000, 1000), *range(1001, 150_000, 1000)],
    "GE MEDICAL SYSTEMS": [*range(1, 100), *range(300, 310), *range(10_001, 10_100), *range(40_001, 40_100)],
    "Philips Medical Systems": [*range(101, 29_000, 100), *range(102, 29_000, 100)],
}


@pytest.mark.parametrize("vendor", STUDIES)
def test_no_two_series_of_a_study_share_a_number(vendor):
    sources = [item(Manufacturer=vendor, SeriesNumber=number) for number in set(STUDIES[vendor])]
    numbers = [derived_number(source, product) for source in sources for product in FIRST_DIGITS]
    assert len({*numbers, *STUDIES[vendor]}) == 4 * len(sources)


def test_philips_images_stay_below_the_number_at_which_dcm2niix_splits_them():
    sources = [item(Manufacturer="Philips", SeriesNumber=number) for number in STUDIES["Philips Medical Systems"]]
    assert max(derived_number(source, Product.DENOISED) for source in sources) < 100_000
