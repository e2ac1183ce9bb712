"""Names, image types and values, against the BIDS schema and what scanners really write."""

import json

import nibabel as nib
import numpy as np
import pydicom
import pytest
from bidsschematools.schema import load_schema
from exports import classic, denoise, halve, network, phantom, refusal, save, save_nifti, stored, voxels
from scipy import ndimage

from coil2coil.formats.classify.file_names import BIDS_SUFFIXES, kind_from_file_name
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.series.kinds import Kind

MAGNITUDE_SUFFIXES = (
    "T1w T2w PDw T2starw FLAIR inplaneT1 inplaneT2 PDT2 angio T2star FLASH PD UNIT1 MEGRE MESE VFA IRT1 MP2RAGE MPM "
    "MTS MTR dwi sbref trace magnitude magnitude1 magnitude2 epi m0scan TB1DAM TB1EPI TB1AFI TB1TFL TB1RFM RB1COR "
    "TB1SRGE bold asl"
)


def test_every_nifti_suffix_of_the_bids_schema_has_been_judged():
    """A suffix that a new schema adds fails this test until it is put in one of the two lists."""
    schema = load_schema().to_dict()
    rules = [
        rule
        for groups in ("raw", "deriv")
        for group in schema["rules"]["files"][groups].values()
        for rule in group.values()
    ]
    suffixes = {suffix for rule in rules if ".nii" in rule.get("extensions", ()) for suffix in rule["suffixes"]}
    assert suffixes == {*BIDS_SUFFIXES, *MAGNITUDE_SUFFIXES.split()}
    for one in schema["objects"]["suffixes"].values():
        if one["value"] in suffixes and one.get("unit", "arbitrary") != "arbitrary":
            assert BIDS_SUFFIXES[one["value"]] is Kind.MAP
    for suffix in suffixes:
        assert kind_from_file_name(f"sub-01_acq-anat_mt-on_{suffix}.nii.gz") is BIDS_SUFFIXES.get(suffix), suffix


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("M132_T1Maps ADCMaps KtransMaps kurtosis_maps T2-Map rCBV dce_Ktrans sub-01_MTR zstat1", Kind.MAP),
        ("ep2d_diff_ADC_12 T1Map_005", Kind.MAP),
        ("swi_mIP breast_subtraction asl_deltam", Kind.COMPUTED),
        ("bold_noRF noise_scan", Kind.NOISE_SCAN),
        ("t1_pve_1 lesionmask brain_masks", Kind.LABELS),
        ("gre_field_map gre_field_mapping_e1 gre_fieldmap_1 b0map_e1 sub-01_fmap t1_in_phase vfa_fa_15", None),
    ],
)
def test_names(names, kind):
    assert {name: kind_from_file_name(f"{name}.nii") for name in names.split()} == dict.fromkeys(names.split(), kind)


@pytest.mark.parametrize(
    ("image_type", "code"),
    [
        (r"ORIGINAL\PRIMARY\PERFUSION_FFE\PERFUSION\FFE", 3),  # Philips: control minus label
        (r"ORIGINAL\PRIMARY\PERFUSION_SE\PERFUSION\SE", 3),
        (r"DERIVED\PRIMARY\ASL\PERFUSION_ASL", 3),  # GE's
        (r"DERIVED\PRIMARY\ASL\PERFUSION\ASL", 3),
        (r"DERIVED\SECONDARY\TMAX BASIC", 3),
        (r"DERIVED\SECONDARY\REFORMATTED\MIN IP", 3),
        (r"ORIGINAL\PRIMARY\ASL", 0),  # GE's proton density image
        (r"ORIGINAL\PRIMARY\PERFUSION\NONE\ND", 0),  # a bolus series
        (r"DERIVED\PRIMARY\ASL\NONE\ND\MOCO", 0),
    ],
)
def test_an_image_type_counts_alike_in_dicom_and_in_a_sidecar(tmp_path, image_type, code):
    denoise(
        save(tmp_path / "in.dcm", classic(stored()[0], ImageType=image_type)), tmp_path / "o", "--dry-run", code=code
    )
    for spelling in (image_type, image_type.split("\\"), image_type.replace("_", "\\").split("\\")):
        (tmp_path / "in.json").write_text(json.dumps({"ImageType": spelling}))
        denoise(save_nifti(tmp_path / "in.nii"), tmp_path / "out.nii", "--dry-run", code=code)


@pytest.mark.parametrize(
    "table",
    [
        b"\nvolume_type \ncontrol \n\n label\nnoRF\t\n \n",
        'note\t"volume_type"\r\n\t"control"\r\n\t"label"\r\nlast\t"noRF"'.encode("utf-8-sig"),
    ],
)
def test_an_aslcontext_may_be_untidy_and_its_noise_scan_passes_through(tmp_path, table):
    series = np.stack([phantom(sigma=40, seed=seed).T for seed in range(3)], -1)
    (tmp_path / "s_aslcontext.tsv").write_bytes(table)
    with network(halve):
        denoise(save_nifti(tmp_path / "s_asl.nii", series), tmp_path / "out/s_asl.nii")
    np.testing.assert_array_equal(voxels(tmp_path / "out/s_asl.nii"), series * np.float32([0.5, 0.5, 1]))


def test_a_dicom_noise_scan_is_known_by_its_description(tmp_path):
    source = save(tmp_path / "in.dcm", classic(stored()[0], SeriesDescription="func_task-rest_noRF"))
    assert "noise scan" in refusal(source, tmp_path / "out.dcm", code=3)


def noise(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@pytest.mark.parametrize("turn", [2 * np.pi, 255, 4095, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_unsigned_phase_that_does_not_wrap_in_the_body_is_phase(turn, seed):
    rng, image = np.random.default_rng(seed), phantom((4, 64, 64)) / 40
    field = ndimage.gaussian_filter(rng.normal(size=image.shape), (1, 12, 12))
    angle = np.angle(image * np.exp(0.4j * field / field.std()) + noise(rng, image.shape))
    assert finding_from_values(np.float32((angle / (2 * np.pi) + 0.5) * turn)).kind is Kind.PHASE


@pytest.mark.parametrize("snr", [20, 40, 150])
@pytest.mark.parametrize("seed", range(3))
def test_a_phantom_with_sharp_edges_against_air_is_no_phase_but_its_phase_is(snr, seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[-1:1:48j, -1:1:48j]
    image = snr * (np.hypot(x, y) < 0.8) * np.where(np.sin(7 * x) > 0, 1, 0.6) * np.exp(4j * y) + noise(
        rng, (4, 48, 48)
    )
    assert finding_from_values(np.float32(np.abs(image))) is None
    assert finding_from_values(np.float32(np.angle(image) + 4)).kind is Kind.PHASE


def test_real_phase_images_are_phase_without_their_sign_or_name(data):
    formats = data / "formats"
    volumes = [nib.load(formats / "nifti_dcm2niix/Si_3_gre_field_magph_e2_ph.nii").dataobj.get_unscaled().T]
    echoes = nib.load(formats / "nifti_multiecho_gre/Phase.nii").dataobj.get_unscaled().T
    volumes += list(echoes - echoes.min())
    for folder in ("siemens_multiecho_mag_phase", "siemens_xa30_enhanced/fieldmap", "philips_classic/fieldmap"):
        images = [one.pixel_array for one in map(pydicom.dcmread, (formats / folder).iterdir()) if "P" in one.ImageType]
        volumes.append(np.reshape(images, (-1, *images[0].shape[-2:])))
    assert [finding_from_values(np.float32(volume)).kind for volume in volumes] == [Kind.PHASE] * 7


@pytest.mark.parametrize("snr", [15, 60])
def test_a_simulated_mp2rage_of_a_real_head_is_no_phase(data, snr):
    rng, head = np.random.default_rng(0), nib.load(data / "anatomy/test/colin27_t1.nii.gz").get_fdata().T[40:140:25]
    density = np.clip(head / 30, 0, 1) * (head > 10) * snr
    first, second = density * (head - 85) / 70 + noise(rng, head.shape), density + noise(rng, head.shape)
    uniform = (first * second.conj()).real / (np.abs(first) ** 2 + np.abs(second) ** 2)
    assert finding_from_values(np.float32(np.rint(4095 * (uniform + 0.5)))) is None
