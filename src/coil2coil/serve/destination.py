"""The node's Storage SCU: sending a file to the destination by C-STORE, and interpreting the answer."""

import socket
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pydicom import dcmread, uid
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pynetdicom import AE, evt

from coil2coil.serve.intake import StoreStatus
from coil2coil.serve.receiving import MR_CLASSES
from coil2coil.serve.settings import NodeSettings

WARNING_STATUSES = {0x0001, 0x0107, 0x0116, *range(0xB000, 0xC000)}
"""The statuses that mean that an instance was stored, with a warning (DICOM PS3.7, annex C)."""
DUPLICATE_INSTANCE_STATUS = 0x0111
"""The standard counts this as a failure, but it means that the destination has the instance already."""
CONNECT_SECONDS = 30
ANSWER_SECONDS, SLOWEST_BYTES_PER_SECOND = 60, 500_000
"""The destination has this long to answer, and as long again as the object takes over a link of this speed."""


class Outcome(Enum):
    """What became of one attempt to send an instance."""

    STORED = auto()
    STORED_WITH_A_WARNING = auto()
    REFUSED = auto()  # by a status, an abort or silence; the cause may lie in the instance or in the destination
    UNSENDABLE = auto()  # the cause lies in the instance, and trying again would not help
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Answer:
    """The outcome of an attempt, with a reason for the log if the instance was not stored."""

    outcome: Outcome
    reason: str = ""


class Destination:
    """The archive that outputs are sent to. An association is opened when one is needed, and again after an abort."""

    def __init__(self, settings: NodeSettings) -> None:
        self._address = settings.destination
        self._tls = settings.tls(server=False)
        self._association: Any = None
        self._ae = AE(settings.ae_title)
        self._ae.connection_timeout = CONNECT_SECONDS
        self._ae.network_timeout = None
        for sop_class in MR_CLASSES:
            for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian):
                self._ae.add_requested_context(sop_class, syntax)

    def store(self, path: Path) -> Answer:
        """Send one file, as Implicit VR if the destination accepts nothing else."""
        if not (self._is_connected or self._connect()):
            return Answer(Outcome.UNREACHABLE, "the destination cannot be reached or refuses us")
        try:
            dataset: Dataset = dcmread(path)
            contexts = [
                one for one in self._association.accepted_contexts if one.abstract_syntax == dataset.SOPClassUID
            ]
            if not contexts:
                return Answer(Outcome.UNSENDABLE, f"the destination does not take {dataset.SOPClassUID.name}")
            if all(one.transfer_syntax[0].is_implicit_VR for one in contexts):
                file_meta, dataset = dataset.file_meta, _as_implicit_vr(dataset)
                file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
                dataset.file_meta = file_meta
            self._association.dimse_timeout = ANSWER_SECONDS + path.stat().st_size / SLOWEST_BYTES_PER_SECOND
            status = self._association.send_c_store(dataset).get("Status")
        except Exception:  # pydicom has errors of many kinds, and their text may quote the header
            if self._is_connected:
                return Answer(Outcome.UNSENDABLE, "it cannot be read or encoded for the destination")
            status = None
        if status is None:
            self._association.abort()
            self._association = None
            return Answer(Outcome.REFUSED, "the destination aborted or went silent")
        if status in WARNING_STATUSES or status == DUPLICATE_INSTANCE_STATUS:
            return Answer(Outcome.STORED_WITH_A_WARNING)
        if status == StoreStatus.SUCCESS:
            return Answer(Outcome.STORED)
        return Answer(Outcome.REFUSED, f"the destination answered 0x{status:04X}")

    def release(self) -> None:
        """End the association, if there is one."""
        if self._is_connected:
            self._association.release()
        self._association = None

    @property
    def _is_connected(self) -> bool:
        return self._association is not None and self._association.is_established

    def _connect(self) -> bool:
        """Request an association, and return whether it was established."""
        tls: Any = self._tls and (self._tls, self._address.host)
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, _tune_socket)]
        try:
            self._association = self._ae.associate(
                self._address.host,
                self._address.port,
                ae_title=self._address.title,
                tls_args=tls,
                evt_handlers=handlers,
            )
        except OSError:  # its name does not resolve
            return False
        return self._is_connected


def _tune_socket(event: Any) -> None:
    """Set the options of a new connection that pynetdicom does not."""
    connection = event.assoc.dul.socket.socket
    # Without this, each instance waits some 40 ms for the acknowledgement of its command.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Without this, a destination that stops within a protocol data unit is waited for for ever.
    connection.settimeout(ANSWER_SECONDS)


def _as_implicit_vr(dataset: Dataset) -> Dataset:
    """Relabel a data set as Implicit VR Little Endian, which differs from Explicit only in each element's header.

    pydicom's own conversion parses every value, and so fails on a private one that is not what its dictionary expects.
    """
    elements = {
        one.tag: DataElement(one.tag, "SQ", list(map(_as_implicit_vr, dataset[one.tag].value)))
        if one.VR == "SQ"
        else one
        for one in list(dataset.values())
    }
    result = Dataset(elements, parent_encoding=dataset.original_character_set)
    result.set_original_encoding(True, True, dataset.original_character_set)
    return result
