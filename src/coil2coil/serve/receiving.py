"""The node's Storage SCP: accepting associations, negotiating their transfer syntaxes and enforcing their limits."""

import logging
import socket
from typing import Any

from pydicom import uid
from pynetdicom import AE, _config, evt
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.pdu_primitives import A_RELEASE
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from coil2coil.formats.dicom import classification, pixels
from coil2coil.serve.intake import Intake, StoreStatus
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.unit_conversions import BYTES_PER_MIB

MR_CLASSES = (uid.MRImageStorage, *sorted(classification.ENHANCED))
LOSSY = {uid.JPEGLSNearLossless, uid.JPEG2000}
STALL_SECONDS = 60
"""How long a sender may be silent within a message, or before the first image that is kept."""
MAX_HEADER_BYTES = 2**24
"""How much of an object that was cut off is searched for its series."""
MAX_PDU_BYTES = 2**20
PDU_HEADER_BYTES, P_DATA_TF = 6, b"\x04"
"""The size of a protocol data unit's header, and the type of a unit that carries a message (DICOM PS3.8, 9.3.5)."""
log = logging.getLogger("coil2coil")


def listen(settings: NodeSettings, intake: Intake) -> Any:
    """Start accepting associations in threads of their own, and return pynetdicom's server."""
    _config.UNRESTRICTED_STORAGE_SERVICE = True  # a study's other objects must not stall its sender
    ae = AE(settings.ae_title)
    ae.add_supported_context(Verification)
    ae.require_calling_aet = list(settings.allow)
    ae.require_called_aet = True
    ae.maximum_associations = settings.max_associations
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.network_timeout = STALL_SECONDS
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, lambda event: Connection(event.assoc, intake, settings.max_object * BYTES_PER_MIB)),
        (evt.EVT_REQUESTED, _choose_transfer_syntaxes),
        (evt.EVT_REJECTED, lambda _: log.warning("refused an association: a title is wrong, or there are too many")),
    ]
    address = (settings.bind, settings.port)
    return ae.start_server(address, block=False, ssl_context=settings.tls(server=True), evt_handlers=handlers)


def _choose_transfer_syntaxes(event: Any) -> None:
    """Prefer what we can read, then what is lossless, then explicit VR, which keeps the types of private attributes.

    pynetdicom accepts each storage context with the first syntax in it, and declines none. An MR context with nothing
    that we can read is therefore put to it as Verification, which it declines with "transfer syntaxes not supported".
    The answer names contexts by their numbers alone, so the sender sees just that, and falls back on another.
    """
    for context in event.assoc.requestor.primitive.presentation_context_definition_list:
        context.transfer_syntax = sorted(
            context.transfer_syntax,
            key=lambda one: (one not in pixels.READABLE, one in LOSSY, one == uid.ImplicitVRLittleEndian),
        )
        if context.abstract_syntax in MR_CLASSES and pixels.READABLE.isdisjoint(context.transfer_syntax):
            context.abstract_syntax = Verification


class Connection:
    """The handlers for one association, which report what its sender brings to the `Intake`."""

    def __init__(self, association: Any, intake: Intake, max_object_bytes: float) -> None:
        self._association = association
        self._intake = intake
        self._max_object_bytes = max_object_bytes
        self._transfer = intake.begin()
        self._n_bytes = 0  # of the message that is arriving
        self._is_within_message = False

        # pynetdicom would wait for ever for the rest of a protocol data unit, and has no event for a part of one.
        transport = association.dul.socket
        transport.socket.settimeout(STALL_SECONDS)
        transport.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._read = transport.recv
        transport.recv = self._read_within_limits
        association.bind(evt.EVT_DIMSE_RECV, self._on_whole_message)
        association.bind(evt.EVT_FSM_TRANSITION, self._set_timeout)  # after each unit that is read or sent
        association.bind(evt.EVT_C_STORE, self._on_store)
        association.bind(evt.EVT_ACSE_RECV, self._on_release_request)
        association.bind(evt.EVT_CONN_CLOSE, self._on_close)

    def _read_within_limits(self, n_bytes: int) -> bytearray:
        """Read from the socket, and end the association if the object in memory grows past the limit."""
        self._n_bytes += n_bytes
        if self._n_bytes > self._max_object_bytes:
            log.warning("ended an association: an object is over the limit")
            raise ConnectionAbortedError
        content = self._read(n_bytes)
        if n_bytes == PDU_HEADER_BYTES and content.startswith(P_DATA_TF):
            self._is_within_message = True
        return content

    def _on_whole_message(self, _: Any) -> None:
        self._n_bytes, self._is_within_message = 0, False

    def _set_timeout(self, _: Any) -> None:
        """Allow a longer silence between images than within one, since a scanner may take long over the next."""
        may_pause = self._transfer.series_uids and not self._is_within_message
        self._association.network_timeout = max(self._intake.idle, STALL_SECONDS) if may_pause else STALL_SECONDS

    def _on_store(self, event: Any) -> StoreStatus:
        """Answer a C-STORE request. An object that is no MR image is accepted and dropped."""
        if event.request.AffectedSOPClassUID not in MR_CLASSES:
            return StoreStatus.SUCCESS
        return self._intake.receive(self._transfer, event.request.AffectedSOPInstanceUID, event.encoded_dataset())

    def _on_release_request(self, event: Any) -> None:
        """End the transfer before the release is answered, so that the spool is up to date once the sender has gone."""
        if isinstance(event.primitive, A_RELEASE) and not self._is_within_message:
            self._intake.end(self._transfer)

    def _on_close(self, _: Any) -> None:
        """End the transfer, and report the object that it was cut off in, if any."""
        if self._is_within_message:
            log.warning("an association ended within a message")
            message = self._association.dimse.message or DIMSEMessage()
            start = bytes(message.data_set.getbuffer()[:MAX_HEADER_BYTES]) if message.data_set else b""
            self._intake.note_cut_off(self._transfer, message.command_set.get("AffectedSOPInstanceUID", ""), start)
        self._intake.end(self._transfer)
