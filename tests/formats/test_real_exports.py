"""Every real export, held against tools that we did not write."""

import subprocess
from collections import Counter

import nibabel as nib
import numpy as np
import pytest
from exports import denoise, network, read, save_series, tool, voxels

FOLDERS = {  # files denoised, files skipped
    "bits12": (3, 0),
    "canon_classic": (4, 0),
    "ge_epi": (6, 0),
    "ge_localizer": (3, 0),
    "hitachi_hyperfine": (5, 0),
    "nifti_dcm2niix": (1, 1),
    "nifti_multiecho_gre": (2, 0),
    "philips_classic": (8, 5),
    "philips_export_xx_ps": (4, 4),
    "prostate_series": (10, 0),
    "pydicom_data": (2, 4),  # five encodings of one instance
    "siemens_classic": (4, 0),
    "siemens_mosaic": (6, 0),
    "siemens_multiecho_mag_phase": (6, 3),
    "siemens_no_extension": (3, 1),
    "siemens_xa30_enhanced": (3, 2),
    "siemens_xa60_dicomdir": (2, 1),
    "transfer_syntaxes": (9, 0),
}
NOT_FOR_DCM2NIIX = ("12bitSigned",)  # it reads 12 signed bits as unsigned
DICOM_FOLDERS = [name for name in FOLDERS if not name.startswith("nifti")]


@pytest.fixture(scope="module")
def exported(data, tmp_path_factory):
    """Gives a folder, its output and the summary. The stand-in network shows any slip of orientation or order."""
    done = {}

    def run(name):
        if name not in done:
            source, output = data / "formats" / name, tmp_path_factory.mktemp(name)
            with network():
                done[name] = source, output, denoise(source, output, "--json").summary
        return done[name]

    return run


def pairs(source, output):
    return [(source / path.relative_to(output), path) for path in sorted(output.rglob("[!.]*")) if path.is_file()]


@pytest.mark.parametrize("name", FOLDERS)
def test_magnitude_is_denoised_and_the_rest_skipped(exported, name):
    source, output, summary = exported(name)
    assert (summary["counts"]["denoised"], summary["counts"]["skipped"]) == FOLDERS[name]
    assert [before.is_file() for before, _ in pairs(source, output)] == [True] * FOLDERS[name][0]


@pytest.mark.parametrize(("name", "pattern"), [("transfer_syntaxes", "*"), ("pydicom_data", "emri*")])
def test_all_encodings_of_an_image_give_one_result(data, tmp_path, name, pattern):
    with network():
        for path in (data / "formats" / name).glob(pattern):
            denoise(path, tmp_path)
    assert len([*tmp_path.glob("[!.]*")]) >= 5
    assert len({read(path).PixelData for path in tmp_path.glob("[!.]*")}) == 1


@pytest.mark.parametrize("name", DICOM_FOLDERS)
def test_every_private_attribute_is_kept(exported, name):
    written = pairs(*exported(name)[:2])
    assert written
    for paths in written:
        before, after = (
            [x.value for x in read(path).iterall() if x.is_private and x.tag.element and x.VR != "SQ"] for path in paths
        )
        assert after == before


@pytest.mark.parametrize("name", DICOM_FOLDERS)
def test_dciodvfy_finds_no_new_error(exported, name):
    def errors(path):
        lines = subprocess.run([tool("dciodvfy"), path], capture_output=True).stderr.decode("latin-1").splitlines()
        return {line for line in lines if line.startswith(("Error", "Abort"))}

    for before, after in pairs(*exported(name)[:2]):
        new = errors(after) - errors(before)
        if "Enhanced" in read(after).SOPClassUID.name:  # it wants a derived image to drop its pulse sequence
            modules = ("Module=<MRPulseSequence>", "Module=<BulkMotionSynchronization>")
            new = {
                line for line in new if not ("present when condition unsatisfied" in line and line.endswith(modules))
            }
        assert not new


def convert(paths, folder):
    """dcm2niix's images of these files, beside the sidecars that carry their acquisition matrix."""
    (folder / "dicom").mkdir(parents=True)
    for index, path in enumerate(paths):
        (folder / f"dicom/{index}.dcm").write_bytes(path.read_bytes())
    command = [tool("dcm2niix"), "-g", "i", "-b", "y", "-f", "image_%e", "-o", folder, folder / "dicom"]
    subprocess.run(command, capture_output=True)
    return sorted(folder.glob("*.nii"))


@pytest.mark.parametrize("name", [name for name in DICOM_FOLDERS if name != "pydicom_data"])
def test_dcm2niix_gives_the_same_geometry_scale_and_denoised_values(exported, name, tmp_path):
    series = {}
    for before, after in pairs(*exported(name)[:2]):
        if not before.name.startswith(NOT_FOR_DCM2NIIX):
            series.setdefault((before.parent, read(after).SeriesNumber), []).append((before, after))
    compared = 0
    for index, files in enumerate(series.values()):
        sources, outputs = (convert(side, tmp_path / f"{index}-{n}") for n, side in enumerate(zip(*files, strict=True)))
        if not sources and read(files[0][0]).file_meta.TransferSyntaxUID.is_compressed:
            continue  # an encoding that this build of dcm2niix lacks
        for source, output in zip(sources, outputs, strict=True):
            before, after = nib.load(source), nib.load(output)
            assert after.shape == before.shape
            np.testing.assert_array_equal(after.affine, before.affine)
            assert (after.dataobj.slope, after.dataobj.inter) == (before.dataobj.slope, before.dataobj.inter)
            compared += 1
            if "fieldmap" in str(files[0][0]) and name == "philips_classic":
                continue  # the DICOM series was denoised with its phase, which the converted one lacks
            if name == "philips_export_xx_ps":
                continue  # dcm2niix stacks its scraps of four diffusion volumes as one
            with network():
                denoise(source, source.with_suffix(".nii.gz"))
            difference = np.abs(voxels(source.with_suffix(".nii.gz")) - voxels(output))
            assert difference.max() <= 0.51 * before.dataobj.slope
    assert compared


def check_filed_side_by_side(pacs, files):
    port, ask = pacs
    subprocess.run(
        [tool("storescu"), "--required", "127.0.0.1", str(port), *(p for pair in files for p in pair)], check=True
    )
    listed = ask("series?expand")
    assert set(Counter(series["ParentStudy"] for series in listed).values()) == {2}
    assert sum(len(series["Instances"]) for series in listed) == 2 * len(files)
    return sorted(series["MainDicomTags"]["SeriesDescription"] for series in listed)


def test_a_pacs_files_a_generated_series_beside_its_source(pacs, tmp_path):
    denoise(save_series(tmp_path / "in"), tmp_path / "out")
    assert check_filed_side_by_side(pacs, pairs(tmp_path / "in", tmp_path / "out")) == ["t2_tse", "t2_tse denoised"]


def test_a_pacs_files_real_series_beside_their_sources(pacs, exported):
    names = ("prostate_series", "ge_epi", "canon_classic", "philips_export_xx_ps", "siemens_xa60_dicomdir")
    descriptions = check_filed_side_by_side(pacs, [pair for name in names for pair in pairs(*exported(name)[:2])])
    assert descriptions[1::2] == [f"{description} denoised" for description in descriptions[::2]]
    assert len(descriptions) == 2 * len(names)
