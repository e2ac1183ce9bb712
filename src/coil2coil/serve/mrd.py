"""The MRD streaming protocol: images or Cartesian readouts in, and denoised images out."""

import ctypes
import logging
import socket
import socketserver
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from math import prod
from typing import Any

import ismrmrd
import numpy as np
from ismrmrd.hdf5 import acquisition_header_dtype
from ismrmrd.image import get_dtype_from_data_type

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, parsing
from coil2coil.formats.mrd_images import denoise_images, to_images
from coil2coil.raw.readers import mrd
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.readers.mrd_stream import ACQUISITION, CLOSE, CONFIG_FILE, CONFIG_TEXT, HEADER, IMAGE, TEXT, WAVEFORM
from coil2coil.raw.reconstruction import Reconstruction

MOST_SESSIONS, SILENCE = 4, 1800
"""Clients at one time, and the seconds that one may say nothing: a scan can take long."""
DAMAGED = "the stream is damaged, or ended without a close message"
log = logging.getLogger("coil2coil")


@dataclass
class _Session:
    """What one client has sent. Nothing is denoised before it closes, since a slice draws on its neighbours."""

    stream: Any
    room: float  # bytes that it may still send
    xml: bytes = b""
    images: list[Any] = field(default_factory=list)
    readouts: list[Any] = field(default_factory=list)

    def receive(self) -> None:
        while (kind := int.from_bytes(self._read(2), "little")) != CLOSE:
            if kind == CONFIG_FILE:
                self._read(1024)
            elif kind in (CONFIG_TEXT, HEADER, TEXT):
                text = self._text(4)
                self.xml = text if kind == HEADER else self.xml
            elif kind == ACQUISITION:
                head = self._head(ismrmrd.AcquisitionHeader)
                size = head.number_of_samples * (4 * head.trajectory_dimensions + 8 * head.active_channels)
                self.readouts.append(ismrmrd.Acquisition.deserialize_from(BytesIO(bytes(head) + self._read(size)).read))
            elif kind == IMAGE:
                head, attributes = self._head(ismrmrd.ImageHeader), self._text(8)
                size = head.channels * prod(head.matrix_size) * get_dtype_from_data_type(head.data_type).itemsize
                head.attribute_string_len = len(attributes)
                content = bytes(head) + struct.pack("<Q", len(attributes)) + attributes + self._read(size)
                self.images.append(ismrmrd.Image.deserialize_from(BytesIO(content).read))
            elif kind == WAVEFORM:
                head = self._head(ismrmrd.WaveformHeader)
                self._read(4 * head.channels * head.number_of_samples)
            else:
                raise InputError(f"message {kind} is not one of the MRD protocol")

    def answer(self, denoiser: Denoiser) -> list[Any]:
        header = MrdHeader(self.xml)
        bits = min(16, int(header.number(".//userParameterLong[name='BitsStored']/value"))) or None
        if self.images or not self.readouts:  # a client that sends both has made the images of those readouts
            denoise_images(self.images, denoiser, denoiser.provenance, bits)
            return self.images
        heads = np.frombuffer(b"".join(bytes(one.getHead()) for one in self.readouts), acquisition_header_dtype)
        scan, table = mrd.from_readouts(header, heads, lambda indices: [self.readouts[n].data for n in indices])
        reconstruction = Reconstruction(scan, denoiser.model.threads)
        for note in reconstruction.findings.notes:
            log.warning("%s", note)
        series = reconstruction.series(complex=denoiser.model.info.complex)
        like, bits = self.readouts[int(table.is_image.argmax())], bits or (12 if mrd.is_siemens(header) else None)
        return list(to_images(series, denoiser(series), like, denoiser.provenance, bits))

    def _text(self, n_length_bytes: int) -> bytes:
        """Some clients end their XML with a NUL, which no parser takes."""
        return self._read(int.from_bytes(self._read(n_length_bytes), "little")).partition(b"\0")[0]

    def _head(self, kind: Any) -> Any:
        return kind.from_buffer_copy(self._read(ctypes.sizeof(kind)))

    def _read(self, size: int) -> bytes:
        self.room -= size
        if self.room < 0:
            raise InputError("the session is over the limit of what may be held in memory; raise `max_session`")
        if len(content := self.stream.read(size)) < size:
            raise InputError(DAMAGED)
        return content


def serve(bind: str, port: int, denoiser: Denoiser, max_bytes: float, stop: threading.Event) -> None:
    seats = threading.BoundedSemaphore(MOST_SESSIONS)

    class Handler(socketserver.StreamRequestHandler):
        timeout = SILENCE

        def handle(self) -> None:
            session, is_seated = _Session(self.rfile, max_bytes), seats.acquire(blocking=False)
            with suppress(OSError):
                try:
                    if not is_seated:
                        raise InputError("the server is busy; try again later")
                    with parsing(DAMAGED):
                        session.receive()
                        images = session.answer(denoiser)
                    for image in images:
                        self.wfile.write(struct.pack("<H", IMAGE))
                        image.serialize_into(self.wfile.write)
                    log.info("answered with %d images", len(images))
                except (InputError, MemoryError) as error:
                    log.error("%s", reason := str(error) or "there is not enough memory")
                    text = f"ERROR coil2coil: {reason}\0".encode()
                    self.wfile.write(struct.pack("<HI", TEXT, len(text)) + text)
                finally:
                    if is_seated:
                        seats.release()
                self.wfile.write(struct.pack("<H", CLOSE))
                # Closing on unread data would reset the connection, and the client would lose the answer.
                self.connection.shutdown(socket.SHUT_WR)
                while self.rfile.read1(2**20):
                    pass

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    with Server((bind, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("listening on %s:%d", *server.server_address[:2])
        stop.wait()
        server.shutdown()
