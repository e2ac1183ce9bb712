import base64
import html
import io
import json
import os
import re
import subprocess

import numpy as np
import pytest
from exports import denoise, halve, network, phantom, refusal, save_nifti, save_series, stored, tool
from PIL import Image
from scipy.ndimage import gaussian_filter

from coil2coil.report import page as report
from coil2coil.series.series import Result, Series

MARKUP = "<img src=x onerror=document.title=1></script>{{7*7}}"
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync"
USE_THE_PAGE = """<script>onload = () => {
  const move = (name, value) => {
    const slider = document.querySelector(name);
    slider.value = value;
    slider.dispatchEvent(new Event("input", {bubbles: true}));
  };
  move(".wipe", 20);
  move(".through", 0);
  const shown = [...document.querySelectorAll(".slice")].map(slice => slice.offsetHeight > 0);
  document.body.textContent = JSON.stringify({
    shown,
    title: document.title,
    heading: document.querySelector("h2").textContent,
    wipe: getComputedStyle(document.querySelector(".wiped")).clipPath,
    widths: [...document.images].map(image => image.naturalWidth),
    fetched: performance.getEntriesByType("resource").length,
  });
}</script>"""


def pictures(page, name):
    found = re.findall(rf'alt="{name}" src="data:image/png;base64,([^"]*)"', page)
    return np.array([Image.open(io.BytesIO(base64.b64decode(text))) for text in found], float)


@pytest.fixture
def run(tmp_path):
    """Gives the page for tmp_path/in, and the summary."""

    def with_network(function, *options):
        with network(function):
            result = denoise(tmp_path / "in", tmp_path / "out", "--report", tmp_path / "r.html", "--json", *options)
        return (tmp_path / "r.html").read_text(), result.summary

    return with_network


def test_the_page_works_in_a_browser_and_header_text_stays_text(run, tmp_path):
    save_series(tmp_path / "in", SeriesDescription=MARKUP)
    (tmp_path / "used.html").write_text(run(halve)[0] + USE_THE_PAGE)
    command = [tool("chromium"), *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(tmp_path / "used.html").as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", document, re.S)[1])) == {
        "shown": [True, False, False, False],
        "title": "coil2coil: what was removed",
        "heading": f"#1 Series 7 {MARKUP}",
        "wipe": "inset(0px 0px 0px 20%)",
        "widths": [40] * 12,
        "fetched": 0,
    }


def test_both_sides_have_one_window_and_lie_as_on_the_scanner(run, tmp_path):
    save_series(tmp_path / "in")
    page, _ = run(halve)
    before, after = pictures(page, "Before"), pictures(page, "After")
    assert np.abs(before / 2 - after)[before < 255].max() <= 1
    assert np.corrcoef(before.ravel(), stored()[::-1].ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("function", "flagged"),
    [(lambda stack, _: gaussian_filter(stack, (0, 1, 1)), True), (lambda stack, _: phantom(stack.shape), False)],
)
def test_the_flag_reaches_the_page_and_the_json(run, tmp_path, function, flagged):
    save_series(tmp_path / "in", stored((4, 96, 96)))
    page, summary = run(function)
    assert ("Shows anatomy" in page) == summary["series"][0]["shows_anatomy"] == flagged


def test_burned_in_text_is_not_shown(run, tmp_path):
    save_series(tmp_path / "in", BurnedInAnnotation="YES")
    assert "data:image" not in run(halve)[0]


def test_a_report_can_follow_the_run_and_replaces_only_its_own(run, tmp_path):
    save_nifti(tmp_path / "in/t1.nii")
    page, _ = run(halve)
    assert run(None)[0] == page  # from the files, without the network
    assert "--overwrite" in refusal(tmp_path / "in", tmp_path / "other", "--report", tmp_path / "r.html")
    assert not (tmp_path / "other").exists()


def test_a_large_study_gets_an_index_and_a_bounded_size(monkeypatch):
    monkeypatch.setattr(report, "PICTURE_BYTES", 1_000_000)
    pair = Series((2, 300, 300), [], None), Result(*np.random.default_rng(0).random((2, 2, 300, 300)))
    series = [report.Row(n, f"Series {n}", lambda limit: iter([pair])) for n in range(1, 501)]
    series[-1].residual = report.Residual(1, 1, edge_loss=2)
    page = report.render(series, settings="", left_out=[], mark="")
    assert len(page) < 1_150_000
    assert page.count("<tr>") == 501
    assert page.count("<section") == report.MAX_PICTURED
    assert '<section id="series-500">' in page
