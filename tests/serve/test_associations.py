"""The node's two ends on the wire, in this process, with pynetdicom and bare sockets as the peers."""

import socket
from contextlib import contextmanager
from io import BytesIO
from unittest import mock

import msgspec
import pydicom
import pytest
from exports import classic, item, save, stored
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.pdu import A_ASSOCIATE_RQ, P_DATA_TF
from servers import until
from simulated_node import SETTLE, instance

from coil2coil.serve import receiving
from coil2coil.serve.destination import Destination, Outcome

# pynetdicom leaves it to the garbage collector to close a socket whose peer has gone.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")]


@contextmanager
def listening(sim):
    with mock.patch.object(receiving._config, "UNRESTRICTED_STORAGE_SERVICE"):
        server = receiving.listen(msgspec.structs.replace(sim.settings, port=0), sim.intake)
        try:
            yield server
        finally:
            server.ae.shutdown()


def associate(server, *contexts, **options):
    scanner = AE("SCANNER")
    for context in contexts or [(uid.MRImageStorage, uid.ExplicitVRLittleEndian)]:
        scanner.add_requested_context(*context)
    return scanner.associate(*server.server_address, ae_title="COIL2COIL", **options)


def store(association, series, index):
    return association.send_c_store(pydicom.dcmread(BytesIO(instance(series, index)[1]))).Status


def test_a_syntax_that_cannot_be_decoded_is_declined_for_mr_images_alone(start):
    contexts = [
        (uid.MRImageStorage, uid.HTJ2KLossless),
        (uid.EnhancedMRImageStorage, [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit]),
        (uid.MRImageStorage, [uid.HTJ2KLossless, uid.JPEG2000, uid.ImplicitVRLittleEndian]),
        (uid.SecondaryCaptureImageStorage, uid.JPEGBaseline8Bit),
    ]
    with listening(start()) as server:
        association = associate(server, *contexts)
        association.release()
    assert [(one.context_id, one.result) for one in association.rejected_contexts] == [(1, 4), (3, 4)]
    accepted = [one.transfer_syntax[0] for one in association.accepted_contexts]
    assert accepted == [uid.ImplicitVRLittleEndian, uid.JPEGBaseline8Bit]


@pytest.mark.parametrize(
    "ends", [[None], [20], [None, -100]], ids=["after the command", "within it", "within the data"]
)
def test_a_sender_that_stalls_within_a_message_is_dropped_and_its_series_held(start, monkeypatch, ends):
    """A recorded conversation is played again in part. Each instance is two units: its command and its data."""
    sim, units = start(), []
    with listening(sim) as server:
        handlers = [(evt.EVT_PDU_SENT, lambda event: units.append(event.pdu))]
        association = associate(server, evt_handlers=handlers)
        assert [store(association, 1, index) for index in range(2)] == [0, 0]
        association.release()
        until(lambda: not server.active_associations)
    sim.spool.remove(*sim.spool.series())
    request, *data = (one.encode() for one in units if isinstance(one, A_ASSOCIATE_RQ | P_DATA_TF))
    monkeypatch.setattr(receiving, "STALL_SECONDS", 1)
    with listening(sim) as server, socket.create_connection(server.server_address, 120) as scanner:
        scanner.sendall(request)
        assert scanner.recv(4096)[0] == 2  # accepted
        scanner.sendall(data[0] + data[1])
        assert scanner.recv(4096)[0] == 4  # answered
        scanner.sendall(b"".join(unit[:end] for unit, end in zip(data[2:], ends, strict=False)))
        until(lambda: not server.active_associations)
    sim.wait(SETTLE)
    assert (sim.archive.stored, list(sim.status.n_failed_instances.values())) == ({}, [1])


@pytest.mark.parametrize("ending", ["release", "abort"])
def test_a_pause_between_instances_keeps_the_association_and_its_end_frees_the_series(start, ending):
    sim = start()
    with listening(sim) as server:
        association = associate(server)
        assert store(association, 1, 0) == 0
        assert server.active_associations[0].network_timeout == sim.settings.idle
        sim.wait(2 * SETTLE)
        assert store(association, 1, 1) == 0
        getattr(association, ending)()
        until(lambda: not server.active_associations)
    sim.wait(SETTLE)
    assert sim.archive.series() == [(50001, "t2_tse denoised", [(1, 0), (1, 1)])]


@contextmanager
def destination(sim, on_store, syntax=uid.ExplicitVRLittleEndian):
    archive = AE("PACS")
    archive.add_supported_context(uid.MRImageStorage, syntax)
    server = archive.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    ours = Destination(msgspec.structs.replace(sim.settings, send_to=f"PACS@127.0.0.1:{server.server_address[1]}"))
    try:
        yield ours
    finally:
        ours.release()
        archive.shutdown()


def test_what_befalls_one_instance_leaves_the_next_to_be_delivered(start, tmp_path):
    def on_store(event):
        if event.dataset.PatientID == "ODD":
            event.assoc.abort()
        return 0

    plane = stored((1, 8, 8))[0]
    sound, aborted = (save(tmp_path / name, classic(plane, PatientID=name)) for name in ("SOUND", "ODD"))
    other_class = save(tmp_path / "enhanced", classic(plane, SOPClassUID=uid.EnhancedMRImageStorage))
    (unreadable := tmp_path / "unreadable").write_bytes(b"not DICOM")
    with destination(start(), on_store) as ours:
        outcomes = [ours.store(path).outcome for odd in (aborted, other_class, unreadable) for path in (odd, sound)]
    assert outcomes[::2] == [Outcome.REFUSED, Outcome.UNSENDABLE, Outcome.UNSENDABLE]
    assert outcomes[1::2] == [Outcome.STORED] * 3


def test_an_archive_that_takes_only_implicit_vr_gets_every_value_as_it_is(start, tmp_path):
    received = []
    dataset = classic(stored((1, 8, 8))[0], SpecificCharacterSet="ISO_IR 100", PatientName="Müller")
    dataset.ReferencedImageSequence = [item(ReferencedSOPInstanceUID="2.25.9")]
    dataset.add_new(0x00190010, "LO", "SIEMENS MR HEADER")
    dataset.add_new(0x00191015, "OB", b"abcdef")  # the dictionary says doubles
    path = save(tmp_path / "odd", dataset)
    path.write_bytes(path.read_bytes().replace(b"\x19\x00\x15\x10OB", b"\x19\x00\x15\x10UN"))
    with destination(start(), lambda event: received.append(event.dataset) or 0, uid.ImplicitVRLittleEndian) as ours:
        assert ours.store(path).outcome is Outcome.STORED
    (got,) = received
    assert got.get_item(0x00191015).value == b"abcdef"
    for keyword in ("PatientName", "ReferencedImageSequence", "PixelData", "ImagePositionPatient"):
        assert got[keyword].value == dataset[keyword].value
