"""Delivering the spool's outputs, for as long as it takes."""

import logging
import shutil
import socket
from pathlib import Path
from typing import Any

from pydicom import dcmread, uid
from pynetdicom import AE

from coil2coil.formats.dicom.kinds import ENHANCED
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.spool import Spool, files

STORED_WITH_A_WARNING = {0x0001, 0x0107, 0x0116, 0x0111, *range(0xB000, 0xC000)}  # 0x0111: it has this one already
PASSING = {0x0110, 0x0213, *range(0xA700, 0xA800)}  # a processing failure, or a lack of resources
log = logging.getLogger("coil2coil")


class Sender:
    def __init__(self, settings: NodeSettings, spool: Spool) -> None:
        self.spool, self.ae = spool, AE(settings.ae_title)
        self.title, self.host, self.port = settings.destination
        self.tls = settings.tls(server=False)
        self.ae.connection_timeout = 30
        self.ae.dimse_timeout = self.ae.network_timeout = 300
        for sop_class in (uid.MRImageStorage, *sorted(ENHANCED)):
            for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian):
                self.ae.add_requested_context(sop_class, syntax)

    def deliver(self) -> bool:
        """Send all that waits, the oldest first. False if some of it must be tried again."""
        if not (batches := sorted((self.spool.root / "out").iterdir())):
            return True
        tls: Any = self.tls and (self.tls, self.host)
        association = self.ae.associate(self.host, self.port, ae_title=self.title, tls_args=tls)
        if not association.is_established:
            log.warning("the destination cannot be reached or refuses us; %d series wait", len(batches))
            return False
        try:
            # Or each instance waits some 40 ms for the acknowledgement of its command.
            connection: Any = association.dul.socket
            connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return all([self._send(association, batch) for batch in batches])  # noqa: C419
        finally:
            association.release()

    def _send(self, association: Any, batch: Path) -> bool:
        refused: dict[str, list[Path]] = {}
        n_sent = n_warnings = 0
        for path in files(batch):
            if not association.is_established:
                return False
            dataset = dcmread(path)
            if not any(context.abstract_syntax == dataset.SOPClassUID for context in association.accepted_contexts):
                refused.setdefault(f"the destination does not take {dataset.SOPClassUID.name}", []).append(path)
                continue
            status = association.send_c_store(dataset).get("Status")
            if status is None or status in PASSING:
                log.warning(
                    "the destination %s; will try again", f"answers 0x{status:04X}" if status else "went silent"
                )
                return False
            if status and status not in STORED_WITH_A_WARNING:
                refused.setdefault(f"the destination answered 0x{status:04X}", []).append(path)
            else:
                n_sent, n_warnings = n_sent + 1, n_warnings + bool(status)
                path.unlink()
        for reason, paths in refused.items():
            log.error("kept as %s: %s", self.spool.fail(paths, batch, reason), reason)
        shutil.rmtree(batch)
        log.info("delivered %d instances, %d with a warning", n_sent, n_warnings)
        return True
