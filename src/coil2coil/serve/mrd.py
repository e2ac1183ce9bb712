"""The MRD server: images or Cartesian readouts in, and denoised images out."""

import logging
import os
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, parsing
from coil2coil.formats.mrd_images import DEFAULT_BITS_STORED, decode_image, denoise_images, to_images
from coil2coil.formats.mrd_protocol import (
    ACQUISITION_HEADER,
    Message,
    MessageId,
    encode_id,
    encode_text,
    read_messages,
)
from coil2coil.raw.readers import mrd
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.serve.stopping import wait_for

MAX_SESSIONS = 4
MAX_SILENCE_SECONDS = 1800
"""How long a client may say nothing, since a scan can take long."""
MAX_BITS_STORED = 16
DRAIN_CHUNK_BYTES = 2**20
DAMAGED = "the stream is damaged, or ended without a close message"
log = logging.getLogger("coil2coil")


@dataclass(frozen=True)
class Session:
    """All that one client has sent. Nothing is denoised before it closes, since a slice draws on its neighbours."""

    xml: bytes
    images: list[Any]
    acquisitions: list[Message[bytes]]

    @classmethod
    def receive(cls, read: Callable[[int], bytes], max_bytes: float) -> "Session":
        """Read a stream up to its closing message, and refuse one of more than `max_bytes`."""

        def read_within_limit(n_bytes: int) -> bytes:
            nonlocal max_bytes
            max_bytes -= n_bytes
            if max_bytes < 0:
                raise InputError("the session is over the limit of what may be held in memory; raise `max_session`")
            return read(n_bytes)

        xml, images, acquisitions = b"", [], []
        for message in read_messages(read_within_limit, read_within_limit):
            if message.id is MessageId.HEADER:
                xml = message.text
            elif message.id is MessageId.IMAGE:
                images.append(decode_image(message))
            elif message.id is MessageId.ACQUISITION:
                acquisitions.append(message)
        return cls(xml, images, acquisitions)

    def answer(self, denoiser: Denoiser) -> list[Any]:
        """Return the denoised images. If the client sent both readouts and images, the images are used."""
        header = MrdHeader(self.xml)
        stated_bits = int(header.number(".//userParameterLong[name='BitsStored']/value"))
        bits = min(MAX_BITS_STORED, stated_bits) or None
        if self.acquisitions and not self.images:
            if bits is None and mrd.is_siemens(header):
                bits = DEFAULT_BITS_STORED
            return self._reconstruct(header, denoiser, bits)
        denoise_images(self.images, denoiser, denoiser.provenance, bits)
        return self.images

    def _reconstruct(self, header: MrdHeader, denoiser: Denoiser, bits: int | None) -> list[Any]:
        """Reconstruct and denoise the readouts. With `bits`, the images are integers that fill so many bits."""
        heads = np.frombuffer(b"".join(one.header for one in self.acquisitions), ACQUISITION_HEADER)

        def load(indices: np.ndarray) -> list[np.ndarray]:
            shapes = heads[["active_channels", "number_of_samples"]][indices].tolist()
            samples = [np.frombuffer(self.acquisitions[index].samples, "<c8") for index in indices]
            return list(map(np.reshape, samples, shapes))

        scan, readouts = mrd.from_readouts(header, heads, load)
        reconstruction = Reconstruction(scan, denoiser.model.threads)
        for note in reconstruction.findings.notes:
            log.warning("%s", note)
        series = reconstruction.series(complex=denoiser.model.info.complex)

        # A scan's volumes are in the order of their counters.
        imaging = np.flatnonzero(readouts.is_image)
        _, firsts = np.unique(readouts.volume[imaging], axis=0, return_index=True)
        first_readouts = [self.acquisitions[index].header for index in imaging[firsts]]
        return list(to_images(series, denoiser(series), first_readouts, denoiser.provenance, bits))


def serve(bind: str, port: int, denoiser: Denoiser, max_bytes: float, stop: threading.Event) -> None:
    """Answer MRD clients, each in a thread of its own, until `stop` is set. Each may send up to `max_bytes`."""
    free_sessions = threading.BoundedSemaphore(MAX_SESSIONS)

    class Handler(socketserver.StreamRequestHandler):
        """One client's connection. An error is sent to the client as a text message, before the closing one."""

        timeout = MAX_SILENCE_SECONDS

        def handle(self) -> None:
            with suppress(OSError):
                try:
                    self.answer_session()
                except (InputError, MemoryError) as error:
                    reason = str(error) or "there is not enough memory"
                    log.error("%s", reason)
                    self.wfile.write(encode_text(f"ERROR coil2coil: {reason}"))
                self.wfile.write(encode_id(MessageId.CLOSE))
                # Closing on unread data would reset the connection, and the client would lose the answer.
                self.connection.shutdown(socket.SHUT_WR)
                while self.rfile.read1(DRAIN_CHUNK_BYTES):
                    pass

        def answer_session(self) -> None:
            """Receive a whole session and send its denoised images, unless too many are under way already."""
            if not free_sessions.acquire(blocking=False):
                raise InputError("the server is busy; try again later")
            try:
                with parsing(DAMAGED):
                    images = Session.receive(self.rfile.read, max_bytes).answer(denoiser)
                for image in images:
                    self.wfile.write(encode_id(MessageId.IMAGE))
                    image.serialize_into(self.wfile.write)
                log.info("answered with %d images", len(images))
            finally:
                free_sessions.release()

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        allow_reuse_address = os.name == "posix"  # on Windows it would let a second server take the port
        daemon_threads = True

    with Server((bind, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("listening on %s:%d", *server.server_address[:2])
        wait_for(stop)
        server.shutdown()
