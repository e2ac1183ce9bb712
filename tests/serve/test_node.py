"""The DICOM node between real peers: DCMTK's storescu and storescp, Orthanc, and pynetdicom for chosen statuses."""

import socket
import stat
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from exports import classic, contents, denoise, enhanced, frame, read, save, save_series, stored, tool
from pydicom import uid
from pynetdicom import AE, evt
from scans import run
from servers import free_port, serving, until

pytestmark = pytest.mark.slow
SLICES = stored((4, 32, 32))


@pytest.fixture
def node(tmp_path):
    def start(destination, *options, settle=1):
        words = ["--spool", tmp_path / "spool", "--allow", "SCANNER", "--send-to", f"PACS@127.0.0.1:{destination}"]
        return serving(tmp_path / "log", "dicom", "--port", 0, "--settle", settle, *words, *options)

    return start


def send(port, *words, title="SCANNER"):
    command = [
        tool("storescu"),
        "-aet",
        title,
        "-aec",
        "COIL2COIL",
        "-ta",
        20,
        "+sd",
        "+r",
        "--scan-pattern",
        "[!.]*",
        "-R",
        "127.0.0.1",
        port,
        *words,
    ]
    return subprocess.run(list(map(str, command)), capture_output=True).returncode


@contextmanager
def storescp(folder, port, *options):
    folder.mkdir(exist_ok=True)
    with subprocess.Popen([tool("storescp"), "-od", folder, *options, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def answering(port, statuses):
    """A destination that gives these statuses in turn, and then success. Gives the list of what it was sent."""
    ae, received = AE("PACS"), []
    ae.add_supported_context(uid.MRImageStorage)

    def store(event):
        received.append(event.dataset)
        return next(statuses, 0)

    ae.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield received
    finally:
        ae.shutdown()


def images(folder):
    return {
        one.SOPInstanceUID: one.PixelData for one in (read(path) for path in folder.rglob("[!.]*") if path.is_file())
    }


def held(tmp_path):
    with suppress(FileNotFoundError):
        return len(list((tmp_path / "spool").rglob("*.dcm")))
    return -1


def test_a_study_reaches_orthanc_as_a_second_series_and_leaves_the_spool(node, pacs, tmp_path):
    port, ask = pacs
    source = save_series(tmp_path / "in", SLICES)
    subprocess.run([tool("storescu"), "+sd", "127.0.0.1", str(port), source], check=True)
    save(source / "ct.dcm", classic(SLICES[0], SOPClassUID=uid.CTImageStorage, Modality="CT", SeriesNumber=9))
    with node(port, "--linger", 0) as ours:
        subprocess.run([tool("echoscu"), "-aet", "SCANNER", "-aec", "COIL2COIL", "127.0.0.1", ours], check=True)
        assert send(ours, source, title="STRANGER")
        assert send(ours, source) == 0
        until(lambda: len(ask("instances")) == 8 and not held(tmp_path))
    assert sorted(one["MainDicomTags"]["SeriesDescription"] for one in ask("series?expand")) == [
        "t2_tse",
        "t2_tse denoised",
    ]
    assert len(ask("studies")) == 1
    assert stat.S_IMODE((tmp_path / "spool").stat().st_mode) == 0o700
    assert not [word for word in ("quixote", "mrn4711", "2.25.") if word in (tmp_path / "log").read_text().lower()]


def test_any_encoding_gives_what_denoise_gives_and_our_own_output_is_dropped(node, tmp_path):
    source = save_series(tmp_path / "in", SLICES, AcquisitionTime="0900")
    angles = np.random.default_rng(0).integers(0, 4096, SLICES.shape, "u2")
    save_series(
        source / "phase", angles, SeriesNumber=8, ImageType=["ORIGINAL", "PRIMARY", "P"], AcquisitionTime="0900"
    )
    save(source / "enhanced.dcm", enhanced(SLICES, [frame(3 * z) for z in range(4)], SeriesNumber=9))
    assert "with its phase" in denoise(source, tmp_path / "expected").out
    for index, program in enumerate([["dcmcjpeg"], ["dcmcjpls"], ["dcmconv", "+td"], ["dcmconv", "+tb"]]):
        subprocess.run([tool(program[0]), *program[1:], *[source / f"{index}.dcm"] * 2], check=True)
    with storescp(tmp_path / "pacs", port := free_port(), "+xi"), node(port, "--linger", 0, settle=4) as ours:
        assert send(ours, source / "phase", source / "enhanced.dcm") == 0
        assert not any(send(ours, flag, source / f"{n}.dcm") for n, flag in enumerate(["-xs", "-xt", "-xd", "-xb"]))
        until(lambda: not held(tmp_path))
        assert images(tmp_path / "pacs") == images(tmp_path / "expected")
        assert (send(ours, tmp_path / "expected"), held(tmp_path)) == (0, 0)


def test_a_late_instance_gives_a_whole_new_series_and_a_resent_series_the_same(node, tmp_path):
    denoise(source := save_series(tmp_path / "in", SLICES), tmp_path / "expected")
    with answering(port := free_port(), iter([])) as received, node(port, "--linger", 600) as ours:
        for count, names in (3, "013"), (7, "2"), (11, "0123"):
            assert send(ours, *(source / f"{name}.dcm" for name in names)) == 0
            until(lambda count=count: len(received) == count)
    early, whole, again = ({one.SOPInstanceUID: one.PixelData for one in received[part]} for part in np.s_[:3, 3:7, 7:])
    assert whole == again == images(tmp_path / "expected")
    assert early.keys().isdisjoint(whole)
    names = [(one.SeriesNumber, one.SeriesDescription) for one in received]
    assert names == [(50007, "t2_tse denoised")] * 3 + [(99001, "t2_tse denoised (version 2)")] * 8


def test_kills_and_an_absent_destination_lose_nothing(node, tmp_path):
    denoise(source := save_series(tmp_path / "in", SLICES), tmp_path / "expected")
    with node(port := free_port(), settle=600) as ours:
        assert send(ours, source) == 0
    with node(port):
        until(lambda: "cannot be reached" in (tmp_path / "log").read_text())
        assert "to deliver: 4" in run("serve", "status", "--spool", tmp_path / "spool")
    with node(port, "--linger", 0), storescp(tmp_path / "pacs", port):
        until(lambda: not held(tmp_path))
    assert images(tmp_path / "pacs") == images(tmp_path / "expected")


def test_a_warning_is_delivery_and_a_refusal_is_tried_again(node, tmp_path):
    with answering(port := free_port(), iter([0xA700, 0xB000, 0xA900])) as received, node(port, "--linger", 0) as ours:
        send(ours, save_series(tmp_path / "in", SLICES))
        until(lambda: len(received) == 6 and not held(tmp_path))
    assert received[4:] == [received[0], received[2]]
    assert "failed:     0" in run("serve", "status", "--spool", tmp_path / "spool")


def test_a_series_that_fails_is_kept_for_the_stated_time(node, tmp_path):
    save(tmp_path / "in.dcm", classic(SLICES[0], Columns=20))
    with node(free_port(), "--linger", 0, "--keep-failed", 1e-5) as ours:
        assert send(ours, tmp_path / "in.dcm") == 0
        until(lambda: "removed" in (tmp_path / "log").read_text() and not held(tmp_path))
    assert "more pixels than its header" in (tmp_path / "log").read_text()


def test_limits_and_rules_from_a_file(tmp_path):
    (tmp_path / "node.toml").write_text(f"""
        spool = "{tmp_path}/spool"
        allow = ["SCANNER"]
        send-to = "PACS@127.0.0.1:{(port := free_port())}"
        max-spool = 0.1
        max-object = 0.5
        settle = 1
        rules = [{{series = ["local*", 3], skip = true}}, {{series = ["t2"], strength = 0.5}}]
    """)
    with (
        answering(port, iter([])) as received,
        serving(tmp_path / "log", "dicom", "--config", tmp_path / "node.toml", "--port", 0) as ours,
    ):
        ae = AE("SCANNER")
        ae.add_requested_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)
        association = ae.associate("127.0.0.1", int(ours), ae_title="COIL2COIL")
        datasets = [
            classic(SLICES[0], SeriesNumber=3),
            classic(SLICES[0]),
            classic(np.ones((300, 300), "u2"), SeriesNumber=8),
        ]
        statuses = [association.send_c_store(read(save(tmp_path / "one", one))).Status for one in datasets]
        association.release()
        assert statuses == [0, 0, 0xA700]
        assert send(ours, save(tmp_path / "one", classic(np.ones((900, 900), "u2"), SeriesNumber=9)))
        until(lambda: received and not held(tmp_path) and (tmp_path / "log").read_text().count("kept as") == 2)
    status = run("serve", "status", "--spool", tmp_path / "spool", fails=True, stream="out")
    assert status.count("0 instances  incomplete, with 1 refused or cut off") == 2
    assert [one.SeriesDescription for one in received] == ["t2_tse denoised 0.5"]
    assert "over the limit" in (tmp_path / "log").read_text()


def test_tls_needs_a_known_certificate_in_both_directions(node, tmp_path):
    for name in ("known", "strange"):
        command = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-subj"]
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        subprocess.run([tool("openssl"), *command, f"/CN={name}", *files], check=True, capture_output=True)
    key, certificate, source = tmp_path / "known.key", tmp_path / "known.pem", save_series(tmp_path / "in", SLICES)
    known, strange = (
        ["+tls", tmp_path / f"{n}.key", tmp_path / f"{n}.pem", "+cf", certificate] for n in ("known", "strange")
    )
    options = [
        "--tls-in",
        "--tls-out",
        "--tls-cert",
        certificate,
        "--tls-key",
        key,
        "--tls-ca",
        certificate,
        "--linger",
        0,
    ]
    with storescp(tmp_path / "pacs", port := free_port(), *known), node(port, *options) as ours:
        with socket.create_connection(("127.0.0.1", int(ours))):  # a client that never speaks holds nobody up
            assert send(ours, source) and send(ours, *strange, source)
            assert send(ours, *known, source) == 0
        until(lambda: not held(tmp_path))
    assert len(contents(tmp_path / "pacs")) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "setting send-to"),
        (["--send-to", "pacs"], "TITLE@host:port"),
        (["--send-to", "A@127.0.0.1:1", "--tls-in"], "--tls-cert"),
    ],
)
def test_bad_settings_get_one_line(tmp_path, options, cause):
    with (
        pytest.raises(AssertionError, match=cause),
        serving(tmp_path / "log", "dicom", "--spool", tmp_path / "s", "--allow", "A", *options),
    ):
        pass
    assert len((tmp_path / "log").read_text().splitlines()) == 1
