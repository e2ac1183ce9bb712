"""The storage provider: it decides what to keep, and answers only once that is on disk."""

import logging
from io import BytesIO
from typing import Any

from pydicom import dcmread, uid
from pynetdicom import AE, _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from coil2coil.errors import InputError, Skip
from coil2coil.formats.dicom import kinds, pixels, reading
from coil2coil.formats.dicom.instance import describe
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.spool import Spool

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
LOSSY = {uid.JPEGLSNearLossless, uid.JPEG2000}
log = logging.getLogger("coil2coil")


def listen(settings: NodeSettings, spool: Spool) -> Any:
    """Start the server in threads of its own."""
    _config.UNRESTRICTED_STORAGE_SERVICE = True  # a study's other objects must not stall its sender
    ae = AE(settings.ae_title)
    ae.add_supported_context(Verification)
    ae.require_calling_aet, ae.require_called_aet = list(settings.allow), True
    ae.maximum_associations, ae.maximum_pdu_size = settings.max_associations, 2**20
    handlers: list[Any] = [
        (evt.EVT_REQUESTED, _prefer_what_we_read),
        (evt.EVT_DATA_RECV, _limit_size, [settings.max_object * 2**20]),
        (evt.EVT_C_STORE, _store, [spool]),
        (evt.EVT_REJECTED, lambda _: log.warning("refused an association: a title is wrong, or there are too many")),
    ]
    address = (settings.bind, settings.port)
    return ae.start_server(address, block=False, ssl_context=settings.tls(server=True), evt_handlers=handlers)


def _prefer_what_we_read(event: Any) -> None:
    """Each context gets the first syntax in it, so sort them. Explicit VR keeps the types of private attributes."""
    for context in event.assoc.requestor.primitive.presentation_context_definition_list:
        context.transfer_syntax = sorted(
            context.transfer_syntax,
            key=lambda one: (one not in pixels.READABLE, one in LOSSY, one == uid.ImplicitVRLittleEndian),
        )


def _limit_size(event: Any, limit: float) -> None:
    """An object is in memory until it is whole, so one that grows too large ends the association."""
    event.assoc.n_received = getattr(event.assoc, "n_received", 0) + len(event.data)
    if event.assoc.n_received > limit:
        log.warning("ended an association: an object is over the limit")
        event.assoc.dul.socket.close()


def _store(event: Any, spool: Spool) -> int:
    event.assoc.n_received = 0
    if kinds.reason_from_class(event.request.AffectedSOPClassUID):
        return SUCCESS
    content = event.encoded_dataset()
    try:
        header = reading.read(BytesIO(content), pixels=False)
        instance = describe(header, lambda: dcmread(BytesIO(content)))
    except InputError:
        instance = None
    if not (instance and instance.series):
        log.warning("refused an instance whose header is damaged")
        return CANNOT_UNDERSTAND
    is_skipped = isinstance(instance.objection, Skip)  # our own output too, so that a routing loop ends
    if is_skipped and not instance.phases:
        return SUCCESS
    try:
        study, name = (instance.series[0], instance.series[-1]), instance.uid or content.hex()
        if spool.store(study, None if is_skipped else instance.series, name, content):
            return SUCCESS
    except OSError as error:
        log.error("an instance cannot be stored: %s", error.strerror)
    return OUT_OF_RESOURCES
