"""How files are found, and how their slices are grouped, where the readers share that logic."""

from exports import classic, stored

from coil2coil.formats.dicom.instance import describe
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.reading import borrow
from coil2coil.formats.stored_images import files_below


def test_a_series_without_a_uid_finds_its_phase():
    def instance(component):
        image_type = ["ORIGINAL", "PRIMARY", component]
        dataset = borrow(classic(stored()[0], SeriesInstanceUID=None, ImageType=image_type))
        return describe(dataset, lambda: dataset)

    magnitude, phase = instance("M"), instance("P")
    assert len(phase.phases) == 1
    assert Phases([magnitude, phase]).of(magnitude.slices[0]) == phase.phases


def test_linked_folders_are_listed_once_and_hidden_ones_not_at_all(tmp_path):
    for name in ("top/a/scan", "top/.hidden/scan", "top/a/.scan", "elsewhere/scan"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    top = tmp_path / "top"
    (top / "linked").symlink_to(tmp_path / "elsewhere")
    (top / "a/loop").symlink_to(top)
    assert files_below([top]) == [top / "a/scan", top / "linked/scan"]
