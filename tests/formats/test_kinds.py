"""What is no magnitude image is left alone, with its evidence; what is one is denoised."""

import json

import nibabel as nib
import numpy as np
import pytest
from exports import (
    classic,
    contents,
    denoise,
    enhanced,
    frame,
    halve,
    item,
    network,
    phantom,
    read,
    refusal,
    save,
    save_nifti,
    stored,
    voxels,
)
from pydicom import uid
from scipy import ndimage

from coil2coil.formats.classify.values import finding_from_values
from coil2coil.series.kinds import Kind

IMAGE = phantom((4, 64, 64), 40)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 40, (2, *IMAGE.shape))
ANGLE = np.angle(phantom(IMAGE.shape) * np.exp(0.25j * np.arange(64)) + NOISE[0] + 1j * NOISE[1])
FIELD = ndimage.gaussian_filter(RNG.normal(size=IMAGE.shape), (0, 4, 4))
PARCELS = np.kron(RNG.integers(1000, 3000, (4, 8, 8)), np.ones((1, 8, 8)))


@pytest.mark.parametrize(
    ("volume", "kind"),
    [
        (phantom(IMAGE.shape) > 0, Kind.LABELS),
        (np.digitize(FIELD, np.quantile(FIELD, [0.2, 0.4, 0.6, 0.8])), Kind.LABELS),
        (PARCELS * (phantom(IMAGE.shape) > 0), Kind.LABELS),
        (np.rint((ANGLE / np.pi + 1) * 2047.5), Kind.PHASE),
        (np.rint((ANGLE / np.pi + 1) * 127.5), Kind.PHASE),
        ((ANGLE + np.pi) * 57.3 * (phantom(IMAGE.shape) > 0), Kind.PHASE),
        (IMAGE * np.cos(ANGLE), Kind.SIGNED),
    ],
)
def test_values_give_these_away(volume, kind):
    assert finding_from_values(volume.astype("f4")).kind is kind


@pytest.mark.parametrize(
    "volume",
    [
        np.rint(IMAGE / 150),
        np.rint(np.kron(IMAGE, np.ones((1, 3, 3)))),
        np.minimum(IMAGE, 600),
        np.where(phantom(IMAGE.shape) > 0, 3.5 * IMAGE, RNG.uniform(0, 4095, IMAGE.shape)).round(),
        np.where(RNG.random(IMAGE.shape) < 0.001, -3.4e38, IMAGE),
    ],
    ids=["coarsely rounded", "enlarged", "saturated", "MP2RAGE", "fill values"],
)
def test_these_are_magnitude_images(volume):
    assert finding_from_values(volume.astype("f4")) is None


def test_no_real_magnitude_volume_is_left_out(data):
    paths = [
        path
        for folder in ("anatomy/train", "anatomy/test", "repeats", "pairs", "series")
        for path in data.glob(f"{folder}/*.gz")
    ]
    assert len(paths) > 60
    for path in paths:
        image = np.asarray(nib.load(path).dataobj, np.float32)
        for volume in image.reshape(*image.shape[:3], -1).T:
            assert finding_from_values(volume) is None, path.name


@pytest.mark.parametrize(
    ("attributes", "evidence"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MODULUS SUBTRACT"]}, "image type"),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIXON", "WATER_FRACTION"]}, "image type"),
        ({"ImageComments": "flip angle map, TraRefAmpl: 250.0 V"}, "ImageComments"),
    ],
)
def test_a_dicom_map_is_skipped_with_its_evidence_unless_the_user_knows_better(tmp_path, attributes, evidence):
    source = save(tmp_path / "in.dcm", classic(stored()[0], **attributes))
    reason = refusal(source, tmp_path / "out.dcm", code=3)
    assert evidence in reason and "--assume-magnitude" in reason
    denoise(source, tmp_path / "out.dcm", "--assume-magnitude")


def test_the_reason_names_the_inherited_sidecar_and_its_field(tmp_path):
    save_nifti(tmp_path / "in/sub-01/anat/sub-01_T1w.nii")
    (tmp_path / "in/dataset_description.json").write_text("{}")
    (tmp_path / "in/T1w.json").write_text('{"Units": "Hz"}')
    assert "Units in the inherited “T1w.json”" in denoise(tmp_path / "in", tmp_path / "out", code=3).out
    denoise(tmp_path / "in", tmp_path / "out", "--assume-magnitude")


@pytest.mark.parametrize(
    ("name", "code"), [("sub-1_acq-famp_TB1TFL", 3), ("sub-1_TB1map", 3), ("sub-1_acq-anat_TB1TFL", 0)]
)
def test_bids_b1_maps(tmp_path, name, code):
    denoise(save_nifti(tmp_path / f"{name}.nii"), tmp_path / "out.nii", "--dry-run", code=code)


def test_a_spectrum_is_no_image(tmp_path):
    image = nib.Nifti2Image(np.ones((8, 8, 1, 64), np.complex64), np.eye(4))
    image.header["intent_name"] = "mrs_v0_7"
    nib.save(image, tmp_path / "svs.nii")
    assert "spectrum" in refusal(tmp_path / "svs.nii", tmp_path / "out.nii", "--assume-magnitude", code=3)


def test_each_volume_of_a_file_is_judged_on_its_own(tmp_path):
    series = np.stack([IMAGE, ANGLE, IMAGE / 90, IMAGE], dtype="f4").T
    (tmp_path / "s_aslcontext.tsv").write_bytes(
        b"\xef\xbb\xbfvolume_type\r\nm0scan\r\nlabel\r\ndeltam\r\ncontrol\r\n\r\n"
    )
    with network(halve):
        assert "volume 2 " in denoise(save_nifti(tmp_path / "s_asl.nii", series), tmp_path / "out/s_asl.nii").out
    np.testing.assert_array_equal(voxels(tmp_path / "out/s_asl.nii"), series * np.float32([0.5, 1, 1, 0.5]))
    assert set(contents(tmp_path / "out")) == {"s_asl.nii", "s_aslcontext.tsv"}
    (tmp_path / "s_aslcontext.tsv").write_text("volume_type\nm0scan\n")
    assert "1 volume types for 4" in refusal(tmp_path / "s_asl.nii", tmp_path / "again.nii")


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("technique", "code"), [("CS_SENSE_AI", 3), ("CSENSE", 0)])
def test_philips_smart_speed_is_a_vendors_denoising(tmp_path, syntax, technique, code):
    inner, groups = item(), frame(0)
    inner.private_block(0x2005, "Philips MR Imaging DD 008", create=True).add_new(0x10, "CS", technique)
    groups.private_block(0x2005, "Philips MR Imaging DD 005", create=True).add_new(0x0F, "SQ", [inner])
    for number, dataset in enumerate([enhanced(stored()[0], [groups]), classic(stored()[0])]):
        dataset.update(inner if number else {})
        denoise(save(tmp_path / f"{number}.dcm", dataset, syntax), tmp_path / "out.dcm", "--dry-run", code=code)


def test_each_coils_images_are_a_stack_of_their_own(tmp_path):
    for number, (coil, z) in zip(RNG.permutation(8), np.ndindex(2, 4), strict=True):
        dataset = classic(np.full((8, 8), 100 * coil + z + 1, "u2"), 3 * z, InstanceNumber=int(number))
        dataset.private_block(0x51, "SIEMENS MR HEADER", create=True).add_new(0x0F, "LO", f"H{coil}")
        save(tmp_path / f"in/{number}", dataset)
    with network() as calls:
        denoise(tmp_path / "in", tmp_path / "out")
    assert sorted(stack[:, 0, 0].tolist() for stack, _ in calls) == [[4, 3, 2, 1], [104, 103, 102, 101]]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_united_imagings_grid_is_denoised_as_its_tiles(tmp_path, syntax):
    tiles = np.concatenate([stored((5, 20, 16)), np.zeros((1, 20, 16), "u2")])
    grid = classic(
        np.block([[*tiles[:3]], [*tiles[3:]]]),
        ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"],
        ImagePositionPatient=None,
    )
    block = grid.private_block(0x65, "Image Private Header", create=True)
    block.add_new(0x50, "DS", 5)
    block.add_new(0x51, "SQ", [item(ImagePositionPatient=[0, 0, 3 * z]) for z in range(5)])
    with network() as calls:
        denoise(save(tmp_path / "in.dcm", grid, syntax), tmp_path / "out.dcm")
    np.testing.assert_array_equal(calls[0][0], tiles[4::-1])
    assert calls[0][1] == (3, 1, 1)


def test_a_slice_that_once_was_a_tile_is_a_plain_slice(tmp_path):
    dataset = classic(stored()[0])
    dataset.private_block(0x21, "SIEMENS MR SDI 02", create=True).add_new(
        0x75, "CS", ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]
    )
    with network(halve):
        denoise(save(tmp_path / "in.dcm", dataset), tmp_path / "out.dcm")
    np.testing.assert_array_equal(read(tmp_path / "out.dcm").pixel_array, stored()[0] / 2)


@pytest.mark.parametrize("number", [6, 6.0, "6"])
def test_a_series_number_counts_however_it_is_written(tmp_path, number):
    (tmp_path / "in.json").write_text(json.dumps({"SeriesNumber": number}))
    assert "--exclude" in refusal(save_nifti(tmp_path / "in.nii"), tmp_path / "out.nii", "--exclude", 6, code=3)
