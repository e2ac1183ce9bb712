"""How files are found, and how their slices are grouped, where the readers share that logic."""

import pytest
from exports import classic, stored

from coil2coil.formats.dicom.instance import describe
from coil2coil.formats.dicom.phases import PhaseIndex
from coil2coil.formats.dicom.reading import shallow_copy
from coil2coil.formats.image_listing import files_below
from coil2coil.series.series import Provenance, Result


def test_a_series_without_a_uid_finds_its_phase():
    def instance(component):
        image_type = ["ORIGINAL", "PRIMARY", component]
        dataset = shallow_copy(classic(stored()[0], SeriesInstanceUID=None, ImageType=image_type))
        return describe(dataset, lambda: dataset)

    magnitude, phase = instance("M"), instance("P")
    assert len(phase.phases) == 1
    assert PhaseIndex([magnitude, phase]).of(magnitude.slices[0]) == phase.phases


def test_linked_folders_are_listed_once_and_hidden_ones_not_at_all(tmp_path):
    for name in ("top/a/scan", "top/.hidden/scan", "top/a/.scan", "elsewhere/scan"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    top = tmp_path / "top"
    (top / "linked").symlink_to(tmp_path / "elsewhere")
    (top / "a/loop").symlink_to(top)
    assert files_below([top]) == [top / "a/scan", top / "linked/scan"]


@pytest.mark.parametrize(
    ("heights", "lengths"),
    [((0, 3, 6, 12, 15, 40), [3, 2, 1]), ((0, 2, 4, 30, 35, 40, 45), [3, 4]), ((0, 0, 3), [1, 1, 1])],
)
def test_mrd_images_are_cut_into_stacks_at_their_gaps(heights, lengths):
    ismrmrd = pytest.importorskip("ismrmrd")
    from coil2coil.formats.mrd_images import denoise_images

    images, stack_lengths = [], []
    for height in heights:
        image = ismrmrd.Image.from_array(stored()[:1][None], transpose=False)
        image.read_dir, image.phase_dir, image.position = (1, 0, 0), (0, 1, 0), (0, 0, height)
        images.append(image)

    def unchanged(series):
        volumes = [series.read(index) for index in range(len(series.volumes))]
        stack_lengths.extend(map(len, volumes))
        return [Result(volume, volume) for volume in volumes]

    denoise_images(images, unchanged, Provenance("0", "0", 1), None)
    assert stack_lengths == lengths
