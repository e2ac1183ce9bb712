"""Which slices are denoised together."""

import numpy as np
import pytest
from exports import classic, denoise, enhanced, frame, network, save


@pytest.fixture
def stacks(tmp_path):
    """Gives the stacks that the network saw, each slice by its place in `slices`: (z, attributes) pairs."""

    def run(slices):
        names = np.random.default_rng(0).permutation(len(slices))
        for index, (z, attributes) in enumerate(slices):
            save(tmp_path / f"in/{names[index]}", classic(np.full((8, 8), index, np.uint16), z, **attributes))
        with network() as calls:
            denoise(tmp_path / "in", tmp_path / "out")
        return sorted(stack[::-1, 0, 0].tolist() for stack, _ in calls)

    return run


def test_slices_are_ordered_by_position_alone(stacks):
    assert stacks([(z, {"InstanceNumber": number}) for z, number in [(6, 1), (0, 3), (3.004, 2)]]) == [[1, 2, 0]]


def test_a_gap_parts_the_stack(stacks):
    assert stacks([(z, {}) for z in (0, 3, 6, 12, 15, 40)]) == [[0, 1, 2], [3, 4], [5]]


def test_a_sideways_jump_parts_the_stack(stacks):
    slices = [(0, {"ImagePositionPatient": [x, 0, z]}) for x, z in [(0, 0), (0, 3), (50, 6), (50, 9)]]
    assert stacks(slices) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "keyword",
    ["EchoTime", "EchoNumbers", "TemporalPositionIdentifier", "DiffusionBValue", "AcquisitionNumber", "InstanceNumber"],
)
def test_echoes_and_time_points_are_volumes_of_their_own(stacks, keyword):
    assert stacks([(z, {keyword: value}) for z in (0, 3) for value in (1, 2)]) == [[0, 2], [1, 3]]


def test_trigger_times_that_drift_between_slices_still_order_the_phases(stacks):
    assert stacks([(z, {"TriggerTime": phase * (40 + z)}) for z in (0, 3) for phase in (1, 2)]) == [[0, 2], [1, 3]]


def test_an_acquisition_number_that_changes_within_a_volume_does_not_part_it(stacks):
    assert stacks([(3 * index, {"AcquisitionNumber": index % 2}) for index in range(4)]) == [[0, 1, 2, 3]]


def test_slices_at_one_position_that_nothing_tells_apart_stand_alone(stacks):
    assert stacks([(z, {}) for z in (0, 0, 3, 3)]) == [[0], [1], [2], [3]]


def test_a_missing_file_never_shifts_time_points_into_each_other(stacks):
    assert stacks([(z, {"InstanceNumber": n}) for z, n in [(0, 1), (0, 3), (3, 4)]]) == [[0], [1], [2]]


def test_a_second_copy_of_a_file_leaves_the_stack_whole(stacks):
    found = stacks([(z, {"SOPInstanceUID": f"2.25.9{z}"}) for z in (0, 3, 6, 3)])
    assert sorted(map(len, found)) == [1, 3]


def test_planes_are_kept_apart_and_rounding_is_not_a_plane(stacks):
    orientations = [[1, 0, 0, 0, 1, 0], [1, 1e-4, 0, -1e-4, 1, 0], [0, 1, 0, 0, 0, -1]]
    assert stacks([(3 * z, {"ImageOrientationPatient": x}) for z, x in enumerate(orientations)]) == [[0, 1], [2]]


def test_slices_without_geometry_stand_alone(stacks):
    assert stacks([(0, {"ImagePositionPatient": None})] * 2) == [[0], [1]]


def test_volumes_that_cross_multi_frame_files(tmp_path):
    for z in (0, 3):
        pixels = np.array([np.full((8, 8), 100 * time + z, np.uint16) for time in (1, 2)])
        save(tmp_path / f"in/{z}", enhanced(pixels, [frame(z, time=time) for time in (1, 2)]))
    with network() as calls:
        assert "noise statistics change" in denoise(tmp_path / "in", tmp_path / "out").out
    assert [(stack[:, 0, 0].tolist(), size) for stack, size in calls] == [
        ([103, 100], (3, 1, 1)),
        ([203, 200], (3, 1, 1)),
    ]


def test_two_patients_whose_uids_were_removed_are_not_mixed(stacks):
    blank = {"StudyInstanceUID": None, "SeriesInstanceUID": None}
    assert stacks([(3 * z, blank | {"PatientID": f"patient{z % 2}"}) for z in range(4)]) == [[0, 2], [1, 3]]
