"""A reader's jobs, done with the pointer and the keys in Chromium and Firefox."""

import re

import numpy as np
import pytest
from browser import browser
from exports import denoise, halve, network, phantom, save_nifti, save_series, stored, voxels
from servers import until

from coil2coil.report import writing

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=document.title=1></script>{{7*7}}"
CLEAN = phantom((21, 64, 56))
LESION = (13, 40, 20)  # slice, row, column
MAIN = "#main canvas"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def opened(request, tmp_path_factory):
    with browser(request.param, tmp_path_factory.mktemp(request.param)) as page:
        yield page


@pytest.fixture
def page(opened):
    yield opened
    assert opened.errors == []


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A scan whose denoiser erased a lesion. Its array runs to the right, the front and the head."""
    folder, image = tmp_path_factory.mktemp("scan"), phantom(CLEAN.shape, 20)
    image[LESION[0], LESION[1] - 1 : LESION[1] + 2, LESION[2] - 1 : LESION[2] + 2] += 150
    with network(lambda *_: CLEAN[::-1, ::-1, ::-1]):
        denoise(save_nifti(folder / "in.nii", image.T), folder / "out.nii", "--report", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    save_series(folder / "in/a", SeriesDescription=MARKUP)
    save_series(folder / "in/b", SeriesNumber=8, ImageType=["ORIGINAL", "PRIMARY", "P"])
    broken = save_series(folder / "in/c", SeriesNumber=9) / "3.dcm"
    broken.write_bytes(broken.read_bytes()[:-9])
    save_nifti(folder / "in/d.nii", np.stack([stored((9, 48, 40), seed).T for seed in range(5)], -1))
    with network(halve), pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "PAGE_BYTES", 0)
        denoise(folder / "in", folder / "out", "--report", folder / "my report.html", code=1)
    return folder


def readout(page):
    text = page.text("#readout")
    values = {name: float(value) for name, value in re.findall(r"(before|after|residual|noise) (-?[\d.e-]+)", text)}
    return tuple(map(int, re.search(r"\[(.*)]", text)[1].split(","))), values


def pixels(page):
    return page.value(f"document.querySelector({MAIN!r}).toDataURL()")


def test_an_erased_lesion_is_first_to_look_at_and_its_values_are_true(page, scan):
    page.open(scan / "report.html")
    page.click("#places button")
    voxel, values = readout(page)
    assert voxel == LESION[::-1] and "Slice 14 of 21" in page.text("#readout")
    expected = [voxels(scan / name)[voxel] for name in ("in.nii", "out.nii")]
    assert [values["before"], values["after"]] == pytest.approx(expected, rel=1e-4)
    assert values["noise"] == pytest.approx(20, rel=0.15)
    page.click(MAIN)
    assert readout(page)[0] == voxel
    page.choose("strength", 0.5)
    assert (page.text("#option"), readout(page)[1]["after"]) == (
        "--strength 0.5",
        pytest.approx(np.mean(expected), rel=1e-4),
    )


def test_the_patients_right_is_on_the_left_in_every_plane(page, scan):
    page.open(scan / "report.html")
    for plane, axes in (0, (0, 1)), (1, (0, 2)), (2, (1, 2)):  # along these the upper left is further
        page.choose("plane", plane)
        corners = [page.click(MAIN, share, share) or readout(page)[0] for share in (0.4, 0.6)]
        assert [corners[0][axis] > corners[1][axis] for axis in axes] == [True, True]
    assert page.text("#message") == ""


def test_wheel_keys_and_drags_work_on_the_picture(page, scan):
    page.open(scan / "report.html")
    assert page.point(MAIN, 1, 1)["y"] < 768
    page.wheel(MAIN, 100)
    until(lambda: "Slice 12 " in page.text("#readout"))
    page.press("ArrowUp", "ArrowUp", "ArrowDown")
    assert "Slice 13 " in page.text("#readout")
    seen, caption = [pixels(page)], page.text("#main figcaption")
    page.drag([page.point(MAIN), page.point(MAIN, 0.4)])
    assert page.text("#main figcaption") == caption and page.value("state.wipe") == pytest.approx(0.4, abs=0.01)
    page.drag([page.point(MAIN, 0.7), page.point(MAIN, 0.8, 0.6)])
    assert page.text("#main figcaption") != caption
    page.press("+")
    page.choose("tool", "pan")
    page.drag([page.point(MAIN, 0.7), page.point(MAIN, 0.8)])
    assert page.value("[state.camera.zoom, state.camera.x > 0]") == [1.25, True]
    page.press("r")
    assert pixels(page) == seen[0]
    for word in ("Before", "After"):
        page.press("f")
        assert page.text("#main figcaption").startswith(word) and pixels(page) not in seen
        seen.append(pixels(page))


def test_a_phone_cuts_nothing_and_can_pinch(page, scan, study):
    for path in (study / "my report.html", scan / "report.html"):
        page.open(path, 390, 844)
        for mode in ("side", "wipe"):
            page.choose("mode", mode)
            assert page.value("document.documentElement.scrollWidth") <= 390
    page.drag(*([page.point(MAIN, x, 0.3) for x in path] for path in ((0.4, 0.2), (0.6, 0.8))), kind="touch")
    assert page.value("state.camera.zoom") == pytest.approx(3, rel=0.1)


def test_the_index_puts_failures_first_sorts_and_keeps_text_as_text(page, study):
    page.open(study / "my report.html")
    assert page.text("tbody td:first-child") == "3|1|4|2"
    assert re.search(r"3 denoised\n1 failed: .*damaged", page.text("tbody td:nth-child(3)"))
    assert "4 skipped: a phase image" in page.text("tbody")
    assert MARKUP in page.text("tbody") and page.value("document.title") == "coil2coil: what was removed"
    page.click("th button")
    assert page.text("tbody td:first-child") == "1|2|3|4"


def test_a_series_beside_the_page_opens_in_its_middle_with_its_curve(page, study):
    page.open(study / "my report.html", height=1400)
    page.click("tr[data-id='4'] a", 0.2)
    until(lambda: "Slice 5 of 9 · volume 1 of 5" in page.text("#readout"))
    page.press("ArrowRight", "ArrowRight")
    voxel, values = readout(page)
    assert values["before"] == voxels(study / "in/d.nii")[*voxel, 2] == 2 * values["after"]
    assert page.value("document.querySelector('#curve canvas').height") > 50
    assert page.capture("print").startswith(b"%PDF")
