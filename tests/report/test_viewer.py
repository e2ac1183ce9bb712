"""A reader's jobs, done with the pointer, fingers and the keys in Chromium and Firefox."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from browser import browser
from exports import classic, denoise, network, phantom, read, save, save_nifti, save_series, stored, voxels
from scipy.ndimage import gaussian_filter
from servers import until

from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.report import page as report_page

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=document.title=1></script>{{7*7}}"
CLEAN = phantom((21, 64, 56))
LESION = (13, 40, 20)  # slice, row, column
MAIN = "#main canvas"
PHONE = (390, 750)
ECHO_TIMES, B_VALUES = (10, 20, 80), (0, 1000, 1000, 2000)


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
    return folder / "report.html"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Series of every outcome, with their pictures beside the page. Series 12 is blurred, and the rest lose 2."""
    folder, small = tmp_path_factory.mktemp("study"), stored((1, 48, 40))
    save_series(folder / "in/a", SeriesDescription=MARKUP)
    save_series(folder / "in/b", SeriesNumber=8, SeriesDescription=MARKUP, ImageType=["ORIGINAL", "PRIMARY", "P"])
    broken = save_series(folder / "in/c", SeriesNumber=9) / "3.dcm"
    broken.write_bytes(broken.read_bytes()[:-9])
    save_nifti(folder / "in/d.nii", np.stack([stored((9, 48, 40), seed).T for seed in range(5)], -1))
    for echo_time in ECHO_TIMES:
        save_series(folder / f"in/e/{echo_time}", small // (echo_time // 10), SeriesNumber=10, EchoTime=echo_time)
    for n, b_value in enumerate(B_VALUES):
        image = classic(small + n, SeriesNumber=11, InstanceNumber=n, DiffusionBValue=b_value)
        save(folder / f"in/f/{n}.dcm", image)
    save_series(folder / "in/g", stored((4, 96, 96)), SeriesNumber=12)
    for number in range(13, 33):
        save_series(folder / f"in/h/{number}", small, SeriesNumber=number)

    def denoiser(stack, _):
        return gaussian_filter(stack, (0, 1, 1)) if stack.shape[1] == 96 else np.where(stack > 0, stack - 2, 0)

    with network(denoiser), pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_page, "PAGE_BYTES", 0)
        denoise(folder / "in", folder / "out", "--report", folder / "my report.html", code=1)
    return folder / "my report.html"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A run of the bundled model at a strength between the slider's steps, and a report that was added afterwards.

    Gives the page, the summary, and for each series what its files hold, as (volume, slice, row, column).
    """
    folder, shape = tmp_path_factory.mktemp("written"), (3, 48, 40)
    series = np.stack([phantom(shape, 40, seed) * 1e-3 for seed in range(3)])
    awkward = phantom(shape, 40)
    awkward[1] = np.minimum(awkward[1] + 900 * (awkward[1] > 850), 1500)  # bright tissue, clipped at one value
    awkward[0, 3, 3:8] = np.nan, np.inf, -np.inf, 0, np.finfo(np.float32).max
    save_nifti(folder / "in/a.nii", series.T)
    save_nifti(folder / "in/b.nii", awkward.T)
    for echo_time, sigma in (10, 30), (20, 50):  # DICOM has a noise map for each volume
        echo = np.rint(phantom(shape, sigma, echo_time)).astype(np.uint16)
        save_series(folder / f"in/c/{echo_time}", echo, EchoTime=echo_time, RescaleSlope=2.5, RescaleIntercept=0)
    arguments = folder / "in", folder / "out", "--strength", 0.333, "--noise-map", "--residual"
    denoise(*arguments)
    summary = denoise(*arguments, "--report", folder / "report.html", "--json").summary

    def load(place, name):
        if name.endswith(".nii"):
            return voxels(folder / place / name).T.reshape(-1, *shape)
        slices = map(read, sorted((folder / place / name).glob("*/*.dcm")))
        real = [one.pixel_array * float(one.RescaleSlope) + float(one.RescaleIntercept) for one in slices]
        return np.reshape(real, (-1, *shape))

    places = {"before": "in", "after": "out", "residual": "out/residual", "noise": "out/noise"}
    files = [{key: load(place, name) for key, place in places.items()} for name in ("a.nii", "b.nii", "c")]
    return SimpleNamespace(page=folder / "report.html", summary=summary, files=files)


def readout(page):
    text = page.text("#values")
    values = {name: float(value) for name, value in re.findall(r"· (\w+) (\S+)", text)}
    return tuple(map(int, re.search(r"\[(.*)]", text)[1].split(","))), values


def slice_number(page):
    return int(re.search(r"Slice (\d+)", page.text("#position"))[1])


def window(page):
    return tuple(map(float, re.search(r"window (\S+) to (\S+)", page.text("#position")).groups()))


def pixels(page):
    return page.value(f"document.querySelector({MAIN!r}).toDataURL()")


def place_of(page, voxel):
    """Where on the screen the main picture has a voxel's centre."""
    return page.value(f"""(() => {{
        const [box, scale] = [canvasOf("main").getBoundingClientRect(), mainScale(state.view)];
        const {{x, y}} = pointOf(state.view, currentPlane(state.view), {list(voxel)});
        return {{x: Math.round(box.x + box.width / 2 + scale * (x + state.camera.x)),
                 y: Math.round(box.y + box.height / 2 + scale * (y + state.camera.y))}};
    }})()""")


def open_series(page, reference):
    page.value(f"[...document.querySelectorAll('tr')].find(row => row.cells[0].innerText === {reference!r}).click()")
    until(lambda: page.text("#title").startswith(f"Series {reference}:"))
    page.settle()


def test_every_number_on_the_page_is_that_of_the_written_files(page, written):
    page.open(written.page)
    assert page.text("#counts") == "Files: 8 already done" and "strength 0.333" in page.text("header")
    for reference, files, facts in zip(("#1", "#2", "7"), written.files, written.summary["series"], strict=True):
        open_series(page, reference)
        files = files | {"noise": np.broadcast_to(files["noise"], files["before"].shape)}
        is_dicom = reference == "7"
        noise_step = 2.5 / 16 if is_dicom else 0  # half a step of its stored noise map

        # Each voxel, as the pictures and the plot get it. A volume's noise map is unpacked when it is first shown.
        page.press("ArrowRight")
        page.press("ArrowLeft")
        held = page.value("""state.view.volumes.map(volume => Object.values(values(state.view, volume)).map(read =>
            Array.from({length: 3 * 48 * 40}, (_, n) => String(read([n % 40, (n / 40 | 0) % 48, n / 1920 | 0])))))""")
        before, after, residual, noise = np.array(held, float).reshape(-1, 4, 3, 48, 40).swapaxes(0, 1)
        np.testing.assert_allclose([before, after], [files["before"], files["after"]], rtol=0 if is_dicom else 2e-5)
        np.testing.assert_allclose(noise, files["noise"], rtol=1e-3, atol=noise_step * 1.01)
        finite = np.isfinite(before)
        assert (np.abs(residual - files["residual"])[finite] <= 4e-5 * np.maximum(before, after)[finite]).all()

        # The text at a click: in the bright insert, which is clipped in one series, and in plain tissue.
        for voxel in (25, 16, 1), (20, 36, 1):
            page.drag([place_of(page, voxel)])
            expected = {name: float(volumes[0].T[voxel]) for name, volumes in files.items()}
            assert readout(page)[0] == voxel and slice_number(page) == 2
            assert readout(page)[1] == {
                "before": pytest.approx(expected["before"], rel=7e-5),
                "after": pytest.approx(expected["after"], rel=7e-5),
                "residual": pytest.approx(expected["residual"], abs=1e-4 * expected["before"]),
                "noise": pytest.approx(expected["noise"], rel=6e-3, abs=2 * noise_step),
            }

        # The index, the line above the pictures and the JSON, against the true tissue of the phantom.
        tissue = (phantom((3, 48, 40)) > 0) & (files["noise"] > 0)
        signal, removed, sigma = (
            np.ma.array(files[name], mask=~tissue, dtype=float) for name in ("after", "residual", "noise")
        )
        signal, power, variance, sigma = (one.mean((1, 2, 3)).data for one in (signal, removed**2, sigma**2, sigma))
        strength = 0.333 * (1 - JointParameters().returned if len(signal) > 1 else 1)
        share = (2 / strength - 1) * np.median(power / variance)
        snr, percent = page.texts("tr[aria-current] td")[3:5]
        assert (snr, percent) == (f"{facts['snr']:.0f}", f"{facts['noise_removed']:.0%}")
        assert facts["snr"] == pytest.approx(np.median(signal / sigma), rel=0.03)
        assert facts["noise_removed"] == pytest.approx(min(share, 2 * strength - strength**2), abs=0.03)
        assert re.findall(r"\d[\d.]*%?", page.text("#facts")) == [snr, percent, f"{facts['removed_percent']:.3g}%"]
        assert facts["removed_percent"] == pytest.approx(100 * np.median(np.sqrt(power) / signal), rel=0.05)


def test_clipped_tissue_is_as_bright_after_as_before(page, written):
    page.open(written.page)
    open_series(page, "#2")
    assert written.files[1]["after"][0].T[25, 16, 1] == 1500
    page.press(*"dddddd")
    point, (black, white) = place_of(page, (25, 16, 1)), window(page)
    for _ in ("before", "after"):
        page.press("f")
        grey = page.value(f"""(box => canvasOf("main").getContext("2d").getImageData(
            {point["x"]} - box.x, {point["y"]} - box.y, 1, 1).data[0])(canvasOf("main").getBoundingClientRect())""")
        assert grey == pytest.approx(255 * (1500 - black) / (white - black), abs=2)


def test_a_preview_is_named_as_one_and_the_written_strength_can_be_had_again(page, written):
    page.open(written.page)
    voxel, values = readout(page)
    assert (page.text("#strength-value"), page.text("#after-name")) == ("0.333", "After")
    assert not page.is_in_sight("#preview")
    page.choose("strength", 1)
    assert page.text("#after-name") == "Preview at 1" and page.is_in_sight("#preview")
    assert "--strength 1; the files have 0.333" in page.text("#preview")
    assert readout(page)[1]["preview"] == pytest.approx(values["before"] - values["residual"] / 0.333, rel=1e-3)
    assert page.capture("print").startswith(b"%PDF")
    page.choose("strength", 0.33)
    assert readout(page) == (voxel, values) and page.text("#after-name") == "After"


def test_a_run_at_strength_zero_previews_nothing(page, tmp_path):
    denoise(save_nifti(tmp_path / "in.nii"), tmp_path / "out.nii", "--strength", 0, "--report", tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert page.value("element('strength').disabled") and page.text("#strength-value") == "0"
    assert readout(page)[1]["residual"] == 0 and "0% of the noise removed. Almost unchanged" in page.text("#facts")


def test_an_erased_lesion_is_first_to_look_at_and_has_the_slice_number_of_each_plane(page, scan):
    page.open(scan)
    for plane, index in enumerate(LESION):
        page.choose("plane", plane)
        assert page.texts("#places button")[0].endswith(f"bright, slice {index + 1}")
        page.click("#places button")
        assert (readout(page)[0], slice_number(page)) == (LESION[::-1], index + 1)
        page.click(MAIN)
        assert readout(page)[0] == LESION[::-1]


def test_the_patients_right_is_on_the_left_in_every_plane(page, scan):
    page.open(scan)
    for plane, axes in (0, (0, 1)), (1, (0, 2)), (2, (1, 2)):  # along these the upper left is further
        page.choose("plane", plane)
        corners = [page.click(MAIN, share, share) or readout(page)[0] for share in (0.4, 0.6)]
        assert [corners[0][axis] > corners[1][axis] for axis in axes] == [True, True]
    assert page.text("#message") == ""


def test_zooming_keeps_the_voxel_under_the_pointer_or_the_chosen_one_in_its_place(page, scan):
    page.open(scan)
    voxel = (10, 50, 10)
    point = place_of(page, voxel)
    with page.holding("Control"):
        for _ in range(3):
            page.wheel(point, -100)
    assert page.value("state.camera.zoom") > 2 and place_of(page, voxel) == pytest.approx(point, abs=2)
    page.drag([point])
    page.click("#zoom-in")
    page.press("+", "+", "-")
    assert page.value("state.camera.zoom") > 3 and place_of(page, voxel) == pytest.approx(point, abs=2)
    page.hover(point)
    assert readout(page)[0] == voxel


def test_the_wheel_and_the_arrows_go_one_way_and_a_trackpad_does_not_race(page, scan):
    page.open(scan)
    assert page.is_in_sight(MAIN) and slice_number(page) == 11
    page.wheel(page.point(MAIN), 100)
    assert slice_number(page) == 12
    page.press("ArrowDown", "ArrowDown", "ArrowUp")
    assert slice_number(page) == 13
    page.value("""Array.from({length: 30}, () => new WheelEvent("wheel", {deltaY: -4, cancelable: true}))
        .map(event => canvasOf("main").dispatchEvent(event))""")
    page.settle()
    assert slice_number(page) == 10


def test_up_and_down_change_the_slice_after_a_menu_or_a_slider_was_used(page, scan):
    page.open(scan)
    settings = "['mode', 'plane', 'tool', 'strength'].map(id => element(id).value)"
    page.click("#strength", 0.3)
    chosen = page.value(settings)
    page.press("ArrowLeft")
    for expected, name in enumerate(("mode", "plane", "tool", "strength"), 12):
        page.value(f"element({name!r}).focus()")
        page.press("ArrowDown")
        assert (slice_number(page), page.value(settings)) == (expected, chosen)
    page.press("ArrowRight")  # a slider that was tabbed to can still be moved
    assert float(page.text("#strength-value")) == pytest.approx(float(chosen[-1]) + 0.01)


def test_the_wipe_the_window_and_the_pan_follow_drags_and_keys(page, scan):
    page.open(scan)
    first, (black, white), middle = pixels(page), window(page), place_of(page, (28, 32, 10))
    page.drag([page.point(MAIN), page.point(MAIN, 0.4)])
    page.press(",", ",", ".")
    assert window(page) == (black, white) and page.value("state.wipe") == pytest.approx(0.35, abs=0.01)
    for name, side in ("#before-name", 1), ("#after-name", 0):  # the names meet at the wipe
        assert page.point(name, side)["x"] == pytest.approx(page.point(MAIN, 0.35)["x"], abs=3)
    page.press("s")
    assert window(page) == pytest.approx((0.05 * white, 1.05 * white), rel=0.01)
    page.press("w", "d", "d", "a")
    assert window(page) == pytest.approx((-0.05 * white, 1.05 * white), rel=0.01)
    page.drag([page.point(MAIN, 0.7), page.point(MAIN, 0.8, 0.6)])
    assert window(page)[1] > 1.2 * white
    with page.holding("Shift"):
        page.press("ArrowRight", "ArrowUp")
    page.choose("tool", "pan")
    page.drag([middle, middle | {"x": middle["x"] + 15}])
    assert place_of(page, (28, 32, 10)) == pytest.approx({"x": middle["x"] + 55, "y": middle["y"] - 40}, abs=1)
    page.press("r")
    assert pixels(page) == first


def test_flicker_runs_from_the_menu_and_steps_by_key(page, scan):
    page.open(scan)
    shown = f"[document.querySelector('#main .names').innerText.trim(), document.querySelector({MAIN!r}).toDataURL()]"
    page.choose("mode", "flicker")
    seen = {}
    until(lambda: seen.update([page.value(shown)]) or len(seen) == 2)
    assert seen["Before"] != seen["After"]
    page.click("#pause")
    assert page.text("#pause") == "Play" and not page.value("state.flickerTimer")
    assert dict(page.press("f") or page.value(shown) for _ in seen) == seen


def test_on_a_phone_nothing_is_cut_and_the_values_stay_in_sight(page, study):
    page.open(study, *PHONE)
    assert sum(page.is_in_sight(f"tbody tr:nth-child({n})") for n in range(1, 12)) >= 9
    page.drag([page.point("tbody tr:nth-child(4) a", 0.2, 0.3)], kind="touch")
    until(lambda: "volume 1 of 3" in page.text("#position"))
    assert page.is_in_sight(MAIN) and page.is_in_sight("#readout")
    page.value("element('noise').scrollIntoView({block: 'center'})")
    assert page.is_in_sight("#readout")
    for mode in ("side", "wipe"):
        page.choose("mode", mode)
        assert page.value("document.documentElement.scrollWidth") <= PHONE[0]


def test_one_finger_scrolls_the_page_and_two_zoom_about_their_middle(page, scan):
    page.open(scan, PHONE[0], 900)
    first, voxel = window(page), (20, 40, 10)
    middle = place_of(page, voxel)
    page.drag(*([middle | {"x": middle["x"] + side * gap} for gap in (25, 50, 75)] for side in (-1, 1)), kind="touch")
    assert page.value("state.camera.zoom") == pytest.approx(3, rel=0.1)
    assert place_of(page, voxel) == pytest.approx(middle, abs=4)
    page.choose("tool", "slice")
    page.drag([page.point(MAIN, 0.8, 0.3), page.point(MAIN, 0.8, 0.42)], kind="touch")
    assert slice_number(page) == 14 and page.value("scrollY") == 0
    page.choose("tool", "")
    page.drag([page.point(MAIN, 0.8, y) for y in (0.8, 0.6, 0.4)], kind="touch")
    assert (window(page), slice_number(page)) == (first, 14)
    until(lambda: page.is_firefox or page.value("scrollY") > 0)  # Firefox's driver sends touches to the page alone


def test_the_index_puts_failed_and_flagged_series_first_sorts_and_keeps_text_as_text(page, study):
    page.open(study)
    assert page.texts("tbody td:first-child") == ["9", "12", "7", "10", "11", *map(str, range(13, 33)), "#4", "8"]
    assert page.text("#flagged") == "1 series flagged" and page.texts("td:nth-child(3)")[:2] == ["failed", "flagged"]
    assert page.is_in_sight("tbody tr:nth-child(15)") and page.is_in_sight(MAIN)
    assert re.search(r"3 files denoised\n1 file failed: .*damaged", page.text("tbody td:last-child"))
    assert "4 files skipped: a phase image" in page.text("tbody")
    assert [label for label in page.texts("td:nth-child(2)") if MARKUP in label] == [MARKUP, f"{MARKUP}, phase"]
    assert page.value("document.title") == "coil2coil: what was removed"
    page.click("th button")
    assert page.texts("tbody td:first-child") == [*map(str, range(7, 33)), "#4"]
    page.click("th:nth-child(4) button")
    snrs = page.texts("tbody td:nth-child(4)")
    assert snrs[-1] == "" and snrs[:-1] == sorted(snrs[:-1], key=lambda text: float(text.lstrip(">")))


def test_the_plot_names_its_voxel_and_has_the_axis_of_its_series(page, study):
    def plotted(side):
        """The dots in the units of the axes, as their first and last ticks give them."""
        found = []
        for axis, shift in ("x", 0), ("y", 4):  # a label stands a little below its tick
            places = page.value(
                f"[...document.querySelectorAll('text.{axis}')].map(one => +one.getAttribute('{axis}'))"
            )
            dots = page.value(f"[...document.querySelectorAll('circle.{side}')].map(one => one.c{axis}.baseVal.value)")
            line = np.polyfit(np.subtract(places, shift), np.array(page.texts(f"text.{axis}"), float), 1)
            found.append(np.polyval(line, dots))
        return np.array(found)

    page.open(study)
    open_series(page, "#4")
    page.click(MAIN, 0.6, 0.4)
    page.press("ArrowRight", "ArrowRight")
    voxel, values = readout(page)
    curve = voxels(study.parent / "in/d.nii")[voxel]
    assert re.match("Slice 5 of 9 · volume 3 of 5", page.text("#position")) and values["before"] == curve[2]
    assert (page.text("#plotted"), page.texts("text.title")) == (f"Voxel {list(voxel)}", ["Volume"])
    assert plotted("before") == pytest.approx(np.array([range(1, 6), curve]), abs=0.01)
    assert plotted("after")[1] == pytest.approx(curve - 2, abs=0.01)
    open_series(page, "10")
    assert page.texts("text.title") == ["Echo time (ms)"] and "TE 10 ms" in page.text("#position")
    assert plotted("before")[0] == pytest.approx(ECHO_TIMES, abs=0.01)
    open_series(page, "11")
    page.choose("axis", "bValue")
    assert page.texts("text.title") == ["b-value (s/mm²)"] and plotted("after")[0] == pytest.approx(B_VALUES, abs=0.01)
