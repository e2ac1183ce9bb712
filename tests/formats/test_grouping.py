"""How files are found, and how their slices are grouped, where the readers share that logic."""

from exports import classic, stored

from coil2coil.formats.dicom.instance import describe
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.reading import borrow


def test_a_series_without_a_uid_finds_its_phase():
    def instance(component):
        image_type = ["ORIGINAL", "PRIMARY", component]
        dataset = borrow(classic(stored()[0], SeriesInstanceUID=None, ImageType=image_type))
        return describe(dataset, lambda: dataset)

    magnitude, phase = instance("M"), instance("P")
    assert len(phase.phases) == 1
    assert Phases([magnitude, phase]).of(magnitude.slices[0]) == phase.phases
