"""The MRD server, held to the published byte layout with no help from the ismrmrd package."""

import json
import signal
import socket
import struct
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import scans
from exports import COMMAND, denoise, stored, voxels
from servers import serving

import coil2coil

pytestmark = pytest.mark.slow
IMAGE_HEAD = struct.Struct("<HHQI3H3fH3f3f3f3f3f6HI3I3H8i8fI")  # 198 bytes
CLOSE = struct.pack("<H", 4)
META = b"<ismrmrdMeta><meta><name>Site</name><value>kept</value></meta></ismrmrdMeta>\0"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("mrd") / "log", "mrd", "--port", 0, "--max-session", 5) as found:
        yield int(found)


def opening(xml):
    return struct.pack("<H1024sHI", 1, b"default", 3, len(xml) + 1) + xml.encode() + b"\0"


def image(pixels, z, kind=1, meta=META):
    rows, columns = pixels.shape
    geometry = (columns, rows, 1, columns, rows, 3, 1, 0, 0, z, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0)
    head = IMAGE_HEAD.pack(1, 1, 0, 77, *geometry, 0, z, 0, 0, 0, 0, 5, 0, 0, 0, kind, z, kind, *range(16), len(meta))
    return struct.pack("<H", 1022) + head + struct.pack("<Q", len(meta)) + meta + pixels.astype("<u2").tobytes()


def exchange(port, request):
    """The answer's images, as (header, meta, pixels), and its texts. It must end with a close."""
    images, texts = [], []
    with socket.create_connection(("127.0.0.1", port), 120) as connection, connection.makefile("rb") as stream:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        while (kind := stream.read(2)) != CLOSE:
            if kind == struct.pack("<H", 5):
                texts.append(stream.read(*struct.unpack("<I", stream.read(4))).decode())
                continue
            assert kind == struct.pack("<H", 1022)
            head = IMAGE_HEAD.unpack(stream.read(198))
            xml = ElementTree.fromstring(stream.read(*struct.unpack("<Q", stream.read(8))).strip(b"\0"))
            dtype = np.dtype({1: "<u2", 2: "<i2", 5: "<f4"}[head[1]])
            pixels = np.frombuffer(stream.read(head[4] * head[5] * dtype.itemsize), dtype).reshape(head[5], head[4])
            images.append((head, {one.findtext("name"): one.findtext("value") for one in xml}, pixels))
        assert stream.read() == b""
    return images, texts


def test_images_come_back_denoised_with_their_headers_and_phase_untouched(port):
    slices, order = stored((4, 40, 32)), [2, 0, 3, 1]
    sent = [image(slices[z], 3 * z) for z in order] + [image(slices[0], 0, kind=2)]
    images, _ = exchange(port, opening(scans.mrd_xml((32, 40, 1))) + b"".join(sent) + CLOSE)
    expected = np.rint(coil2coil.denoise(slices[:, ::-1, ::-1].T, voxel_size=(1, 1, 3))).T[:, ::-1, ::-1]
    np.testing.assert_allclose([pixels for *_, pixels in images], [*expected[order], slices[0]], atol=1)
    for (head, meta, _), message in zip(images, sent, strict=True):
        assert head[:-1] == IMAGE_HEAD.unpack(message[2:200])[:-1]
        assert (meta["Site"], meta["Keep_image_geometry"]) == ("kept", "1")


@pytest.mark.parametrize("bits", [None, 12])
def test_readouts_give_what_their_file_gives(port, tmp_path, bits):
    axial = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1), "position": (5, 6, 7)}
    readouts = scans.lines(scans.phantom(4, 64, 48, snr=12).kspace, **axial)
    stated = f"<userParameterLong><name>BitsStored</name><value>{bits}</value></userParameterLong>"
    xml = scans.mrd_xml((48, 64, 1), top=f"<userParameters>{stated}</userParameters>" * bool(bits))
    denoise(scans.write_mrd(tmp_path / "scan.h5", readouts, xml), tmp_path / "out.nii")
    messages = b"".join(struct.pack("<H", 1008) + bytes(one.getHead()) + one.data.tobytes() for one in readouts)
    ((head, meta, pixels),), _ = exchange(port, opening(xml) + messages + CLOSE)
    np.testing.assert_allclose(
        pixels / float(meta["Coil2CoilScale"]), voxels(tmp_path / "out.nii")[..., 0].T, atol=1e-3
    )
    assert head[7:14] == pytest.approx((96, 128, 4, 1, 5, 6, 7))
    assert pixels.max() == 4095 if bits else pixels.dtype == "f4"


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (struct.pack("<H", 999) + bytes(10**6) + CLOSE, "not one of the MRD protocol"),
        (image(stored()[0], 0)[:-9], "without a close"),
        (struct.pack("<HI", 3, 2**31) + CLOSE, "limit"),
        (image(stored()[0], 0).replace(b"<meta>", b"<mota>") + CLOSE, "damaged"),
    ],
    ids=range(4),
)
def test_an_error_is_told_and_still_answered_with_a_close(port, request_, cause):
    images, (text,) = exchange(port, request_)
    assert not images and text.startswith("ERROR") and cause in text


def test_each_volume_keeps_the_counters_of_its_readouts(port):
    """The volumes come out of order, and each has a brightness of its own by which it is known."""
    counters = [(2, 0, 0, 0), (0, 1, 0, 0), (0, 0, 3, 0), (0, 0, 0, 1)]
    kspace, messages = scans.phantom(4, 32, 32, snr=30).kspace, b""
    for number, values in enumerate(counters):
        for one in scans.lines(kspace * 2**number):
            one.idx.contrast, one.idx.phase, one.idx.repetition, one.idx.set = values
            messages += struct.pack("<H", 1008) + bytes(one.getHead()) + one.data.tobytes()
    images, _ = exchange(port, opening(scans.mrd_xml((32, 32, 1))) + messages + CLOSE)
    assert [head[28:32] for head, *_ in sorted(images, key=lambda one: one[2].mean())] == counters


@pytest.mark.parametrize("join", [str, "\\".join, ", ".join, " ".join, json.dumps])
@pytest.mark.parametrize(("last", "is_denoised"), [("ADC", False), ("DRB", False), ("TRACEW", True)])
def test_an_image_type_in_one_string_is_read_as_its_list(port, join, last, is_denoised):
    image_type = join(["DERIVED", "PRIMARY", "DIFFUSION", last])
    meta = META.replace(b"Site", b"ImageType").replace(b"kept", image_type.encode())
    source = stored((1, 16, 16))[0]
    ((_, meta, pixels),), _ = exchange(port, image(source, 0, meta=meta) + CLOSE)
    assert (meta["ImageType"], not np.array_equal(pixels, source)) == (image_type, is_denoised)


@pytest.mark.posix
def test_the_server_is_told_the_noise_level_and_stops_on_ctrl_c():
    source, words = stored((1, 32, 32))[0], ["serve", "mrd", "--port", "0", "--noise-level", "0.01", "--keep-floor"]
    with subprocess.Popen([*COMMAND[:-1], *words], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            ((_, meta, pixels),), _ = exchange(port, image(source, 0) + CLOSE)
            server.send_signal(signal.SIGINT)
            assert server.wait(120) == 0
        finally:
            server.kill()
    assert np.std(pixels.astype(float) - source) < 4  # of a true level of 40
    assert "0.01" in meta["Coil2Coil"] and "floor" in meta["Coil2Coil"]
