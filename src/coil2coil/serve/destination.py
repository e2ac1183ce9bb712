"""The storage user: sending one file to the destination, and what its answer means."""

import socket
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pydicom import dcmread, uid
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pynetdicom import AE, evt

from coil2coil.serve.receiving import MR_CLASSES
from coil2coil.serve.settings import NodeSettings

STORED_WITH_A_WARNING = {0x0001, 0x0107, 0x0116, 0x0111, *range(0xB000, 0xC000)}  # 0x0111: it has this one already
CONNECT_SECONDS = 30
ANSWER_SECONDS, SLOWEST_BYTES_PER_SECOND = 60, 500_000
"""The destination has this long to answer, and as long again as the object takes over a link of this speed."""


class Outcome(Enum):
    STORED = auto()
    STORED_WITH_A_WARNING = auto()
    REFUSED = auto()  # by a status, an abort or silence; the cause may lie in the instance or in the destination
    UNSENDABLE = auto()  # the cause lies in the instance, and trying again would not help
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    reason: str = ""


class Destination:
    """Opens an association when one is needed, and another after an abort."""

    def __init__(self, settings: NodeSettings) -> None:
        self._title, self._host, self._port = settings.destination
        self._tls = settings.tls(server=False)
        self._association: Any = None
        self._ae = AE(settings.ae_title)
        self._ae.connection_timeout, self._ae.network_timeout = CONNECT_SECONDS, None
        for sop_class in MR_CLASSES:
            for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian):
                self._ae.add_requested_context(sop_class, syntax)

    def store(self, path: Path) -> Answer:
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
                file_meta, dataset = dataset.file_meta, _implicit(dataset)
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
        if status in STORED_WITH_A_WARNING:
            return Answer(Outcome.STORED_WITH_A_WARNING)
        return Answer(Outcome.REFUSED, f"the destination answered 0x{status:04X}") if status else Answer(Outcome.STORED)

    def release(self) -> None:
        if self._is_connected:
            self._association.release()
        self._association = None

    @property
    def _is_connected(self) -> bool:
        return self._association is not None and self._association.is_established

    def _connect(self) -> bool:
        tls: Any = self._tls and (self._tls, self._host)
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, _tune_socket)]
        try:
            self._association = self._ae.associate(
                self._host, self._port, ae_title=self._title, tls_args=tls, evt_handlers=handlers
            )
        except OSError:  # its name does not resolve
            return False
        return self._is_connected


def _tune_socket(event: Any) -> None:
    connection = event.assoc.dul.socket.socket
    # Without this, each instance waits some 40 ms for the acknowledgement of its command.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Without this, a destination that stops within a protocol data unit is waited for for ever.
    connection.settimeout(ANSWER_SECONDS)


def _implicit(dataset: Dataset) -> Dataset:
    """The same values for Implicit VR Little Endian, which differs from Explicit only in each element's preamble.

    pydicom's own conversion parses every value, and so fails on a private one that is not what its dictionary expects.
    """
    elements = {
        one.tag: DataElement(one.tag, "SQ", list(map(_implicit, dataset[one.tag].value))) if one.VR == "SQ" else one
        for one in list(dataset.values())
    }
    result = Dataset(elements, parent_encoding=dataset.original_character_set)
    result.set_original_encoding(True, True, dataset.original_character_set)
    return result
