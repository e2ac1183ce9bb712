"""When a series counts as whole, and what the spool does when it is full or the node is killed."""

import errno
import itertools
import shutil
from contextlib import ExitStack, suppress
from unittest import mock

import pytest
from scans import run
from simulated_node import IDLE, SETTLE, Killed, SimulatedNode, instance, killed_after

from coil2coil.errors import InputError
from coil2coil.serve import node
from coil2coil.serve.disk_budget import output_size_of_series

OK, FULL = 0x0000, 0xA700
ROOM_FOR_FOUR = 20_000  # instances, with their outputs


def whole(series, n=3):
    return [(series, index) for index in range(n)]


def plain(series, n=3):
    return 50_000 + series, "t2_tse denoised", whole(series, n)


def reasons(sim):
    return [failure.reason for failure in sim.status.failures.values()]


def test_a_series_waits_for_its_open_association_but_not_past_the_idle_limit(start):
    sim = start()
    router = sim.intake.begin()
    for index in range(3):
        sim.send(1, [index], router)
        sim.wait(IDLE - 1)
    assert not sim.archive.stored
    sim.send(2, range(3), router)  # other traffic does not hold it up
    sim.wait(1)
    assert sim.archive.series() == [plain(1)]
    sim.intake.end(router)
    sim.wait(SETTLE)
    assert sim.archive.series() == [plain(1), plain(2)]


def test_late_series_are_told_apart_and_one_that_is_sent_again_is_not(start):
    sim = start()
    for series, indices, pause in (
        (1, [0, 1], 0),
        (1, [2], 0),
        (1, [0, 1, 2], 3600),
        (1, [3], 0),
        (2, [0], 0),
        (2, [1], 0),
    ):
        sim.send(series, indices)
        sim.wait(SETTLE, pause)
        sim.restart()
    assert sim.archive.series() == [
        plain(1, 2),
        (99001, "t2_tse denoised (version 2)", whole(1)),
        (99002, "t2_tse denoised (part 3)", [(1, 3)]),
        plain(2, 1),
        (99003, "t2_tse denoised (version 2)", whole(2, 2)),
    ]


def test_a_long_description_gives_way_to_the_label(start):
    sim = start(strength=0.5)
    for index in range(2):
        sim.intake.receive(transfer := sim.intake.begin(), *instance(1, index, SeriesDescription="x" * 64))
        sim.intake.end(transfer)
        sim.wait(SETTLE)
    assert [text for _, text, _ in sim.archive.series()] == [
        "x" * 51 + " denoised 0.5",
        "x" * 39 + " denoised 0.5 (version 2)",
    ]


def test_a_series_that_was_refused_in_part_is_reported_until_the_rest_arrives(start):
    sim = start(ROOM_FOR_FOUR)
    sim.archive.is_up = False
    assert sim.send(1, range(3)) + sim.send(2, range(3)) == [OK] * 4 + [FULL] * 2
    assert sim.status.is_full
    sim.wait(SETTLE)
    assert sim.n_bytes <= ROOM_FOR_FOUR
    assert reasons(sim) == ["incomplete, with 2 refused or cut off; send it again"]
    sim.archive.is_up = True
    sim.wait(60)
    sim.restart()
    for index, n_failures in (1, 1), (2, 0):
        assert sim.send(2, [index]) == [OK]
        sim.wait(SETTLE)
        assert len(reasons(sim)) == n_failures
    assert sim.archive.series() == [plain(1), plain(2)]
    assert not sim.status.is_full


def test_a_series_too_large_for_the_spool_holds_up_no_other_and_a_retry_labels_it(start):
    sim = start(ROOM_FOR_FOUR)
    assert sim.send(1, range(6)).count(FULL) == 2
    sim.wait(SETTLE)
    assert sim.send(2, range(3)) == [OK] * 3
    sim.wait(SETTLE)
    assert "1 put back" in run("serve", "retry", "--spool", sim.root)
    assert (sim.status.n_series_to_denoise, sim.status.failures) == (1, {})
    sim.wait(SETTLE)
    assert sim.archive.series() == [plain(2), (50001, "t2_tse denoised (incomplete)", whole(1, 4))]


def test_a_sender_that_mixes_series_and_gives_up_leaves_them_all_in_doubt(start):
    sim = start(ROOM_FOR_FOUR)
    transfer = sim.intake.begin()
    assert [sim.send(1 + n % 2, [n // 2], transfer) for n in range(5)] == [[OK]] * 4 + [[FULL]]
    sim.intake.end(transfer)
    sim.wait(SETTLE)
    assert (len(reasons(sim)), sim.archive.stored) == (2, {})


def test_the_reserve_covers_the_outputs(start):
    sim = start()
    sim.archive.is_up = False
    sim.send(1, range(3))
    (series,) = sim.spool.series()
    reserved, sources = sim.spool.budget.reserved[series], sim.n_bytes
    assert reserved == pytest.approx(output_size_of_series(series), abs=20)
    sim.wait(SETTLE)
    assert sources < sim.n_bytes - sources <= reserved
    assert not sim.spool.budget.reserved


def test_a_disk_with_no_room_for_the_outputs_refuses_and_fails_the_status(start):
    sim = start()
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(total=10**6, free=10**4 + 3000)):
        assert sim.send(1, [0]) == [FULL]
        assert "disk is full" in run("serve", "status", "--spool", sim.root, fails=True, stream="out")
    assert sim.send(1, range(3)) == [OK] * 3
    sim.wait(SETTLE)
    assert sim.archive.series() == [plain(1)]
    assert "room:       enough" in run("serve", "status", "--spool", sim.root)


def test_a_sender_that_resumes_after_a_kill_answers_for_all_its_series(start):
    sim = start()
    transfer = sim.intake.begin()
    sim.send(1, range(3), transfer)
    sim.send(2, [0], transfer)
    sim.restart()
    sim.wait(SETTLE)
    assert reasons(sim) == ["it may be incomplete, since its transfer was broken off; send it again"] * 2
    sim.send(2, [1, 2])
    sim.wait(SETTLE)
    assert (sorted(sim.archive.series()), reasons(sim)) == ([plain(1), plain(2)], [])


def test_a_sender_that_starts_again_and_gives_up_at_an_instance_we_hold_leaves_its_series_reported(start):
    sim = start()
    sim.send(1, range(2), sim.intake.begin())
    sim.restart()
    transfer = sim.intake.begin()
    assert sim.send(1, [0], transfer) == [OK]
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(total=10**6, free=0)):
        assert sim.send(1, [1], transfer) == [FULL]
    sim.intake.end(transfer)
    sim.wait(SETTLE)
    assert (sim.archive.stored, len(reasons(sim))) == ({}, 1)


def test_an_instance_that_cannot_be_parsed_holds_back_its_own_series_alone(start):
    sim = start()
    transfer = sim.intake.begin()
    sim.send(1, range(3), transfer)
    sim.send(2, range(2), transfer)
    uid, content = instance(2, 2)
    assert sim.intake.receive(transfer, uid, content.replace(b"\x20\x00\x11\x00IS", b"\x20\x00\x11\x00FD")) == 0xC000
    sim.intake.end(transfer)
    sim.wait(SETTLE)
    assert (sim.archive.series(), len(reasons(sim))) == ([plain(1)], 1)


def test_a_series_that_kills_the_node_goes_last_and_is_then_set_aside(start):
    sim, denoise = start(), node.denoise_series
    sim.send(1, range(3))
    (fatal,) = sim.spool.series()
    sim.now += 1
    sim.send(2, range(3))

    def dying(series, *arguments):
        if series == fatal:
            kill.enter_context(killed_after(0))
            raise Killed
        return denoise(series, *arguments)

    for _ in range(node.MAX_ATTEMPTS):
        with mock.patch.object(node, "denoise_series", dying), pytest.raises(Killed), ExitStack() as kill:
            sim.wait(SETTLE)
        sim.restart()
    sim.wait(SETTLE)
    assert sim.archive.series() == [plain(2)]
    assert "the node stopped 5 times" in reasons(sim)[0]


@mock.patch("os.fsync", lambda _: None)
def test_a_kill_at_any_change_to_the_spool_loses_nothing(start, tmp_path):
    """From a spool that holds a series and a failure to be retried, until it is empty."""
    sim = start(linger=0)
    sim.send(2, range(2), sim.intake.begin())
    sim.restart()
    sim.wait(SETTLE)
    sim.spool.request_retry(*sim.status.failures)
    sim.send(1, range(2))
    sim.stop()
    shutil.copytree(sim.root, tmp_path / "before")
    for n_changes in itertools.count():
        shutil.copytree(tmp_path / "before", sim.root, dirs_exist_ok=True)
        sim.archive.stored = {}
        sim.restart()
        with suppress(Killed), killed_after(n_changes):
            sim.wait(SETTLE, 1)
            break
        sim.restart()
        sim.wait(SETTLE, 1)
        assert (sorted(sim.archive.series()), sim.n_bytes, reasons(sim)) == ([plain(1, 2), plain(2, 2)], 0, [])
        sim.stop()
        shutil.rmtree(sim.root)
    assert n_changes > 20


def test_one_node_uses_a_spool_and_only_one_of_a_known_version(start):
    sim = start()
    with pytest.raises(InputError, match="another node"):
        SimulatedNode(sim.root)
    (sim.root / "version").write_text("3\n")
    assert "upgrade coil2coil" in run("serve", "status", "--spool", sim.root, fails=True)


def test_the_files_that_desktops_leave_in_folders_do_no_harm(start):
    sim = start()
    sim.send(1, range(3))
    for folder in [sim.root, *(path for path in sim.root.rglob("*") if path.is_dir())]:
        for name in (".DS_Store", "._0.dcm", "._0.json", "desktop.ini"):
            (folder / name).write_bytes(b"\0\5\26\7")
    sim.restart()
    sim.wait(SETTLE)
    assert (sim.archive.series(), reasons(sim)) == ([plain(1)], [])


@pytest.mark.parametrize(
    ("error", "reported"),
    [(KeyError("Quixote"), ["an unexpected KeyError"]), (OSError(errno.ENOSPC, "No space left on device"), [])],
)
def test_an_error_in_one_series_holds_up_no_other_and_a_full_disk_is_waited_out(start, error, reported):
    sim, denoise = start(), node.denoise_series
    sim.send(1, range(3))
    (odd,) = sim.spool.series()
    sim.now += 1
    sim.send(2, range(3))

    def failing(series, *arguments):
        if series == odd:
            raise error
        return denoise(series, *arguments)

    with mock.patch.object(node, "denoise_series", failing), suppress(OSError):
        sim.wait(SETTLE)
    assert sim.status.n_series_to_denoise + len(reported) == 1
    sim.wait()
    assert (sorted(sim.archive.series()), reasons(sim)) == ([plain(2)] if reported else [plain(1), plain(2)], reported)
