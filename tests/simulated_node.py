"""A DICOM node without sockets or threads: its real spool and denoiser, a clock that tests move, and a mock archive."""

import os
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import cache
from io import BytesIO
from math import inf
from unittest import mock

import pydicom
from exports import classic, item, stored
from pydicom import uid

from coil2coil.denoising.model import load_model
from coil2coil.serve.destination import Answer, Outcome
from coil2coil.serve.node import Node
from coil2coil.serve.settings import NodeSettings
from coil2coil.serve.status import read_status

SETTLE, IDLE = 30, 300
_load_model = cache(load_model)


class Killed(BaseException):
    pass


@cache
def instance(series, index, **attributes):
    """The UID and the bytes of one slice of a series. Its InstanceNumber is `index`."""
    dataset = classic(
        stored((1, 16, 16), 100 * series + index)[0], 3 * index, SeriesNumber=series, InstanceNumber=index
    )
    dataset.ProtocolName = str(series)  # which a derived image keeps
    dataset.update(attributes)
    dataset.file_meta = pydicom.FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    dataset.save_as(content := BytesIO(), enforce_file_format=True)
    return dataset.SOPInstanceUID, content.getvalue()


def source_of(dataset):
    return int(dataset.ProtocolName), int(dataset.InstanceNumber)


class Archive:
    def __init__(self):
        self.is_up, self.room = True, inf
        self.never_takes = set()  # (series, index)
        self.stored, self.n_tries = {}, 0

    def store(self, path):
        if not self.is_up:
            return Answer(Outcome.UNREACHABLE, "down")
        self.n_tries += 1
        dataset = pydicom.dcmread(path)
        if self.room < 1 or source_of(dataset) in self.never_takes:
            return Answer(Outcome.REFUSED, "the destination answered 0xA700")
        self.room -= 1
        assert self.stored.setdefault(dataset.SOPInstanceUID, dataset) == dataset, "one UID, two contents"
        return Answer(Outcome.STORED)

    def release(self):
        pass

    def series(self):
        """Each series as (number, description, the sorted sources of its instances), in the order of arrival."""
        found = defaultdict(list)
        for one in self.stored.values():
            found[one.SeriesInstanceUID, int(one.SeriesNumber), one.SeriesDescription].append(source_of(one))
        return [(number, description, sorted(sources)) for (_, number, description), sources in found.items()]


class SimulatedNode:
    def __init__(self, root, n_bytes=2**30, **settings):
        self.root, self.now, self.archive = root, round(time.time()), Archive()
        self.settings = NodeSettings(
            str(root), ("SCANNER",), "PACS@127.0.0.1:1", settle=SETTLE, idle=IDLE, max_spool=n_bytes / 2**20, **settings
        )
        self.node = None
        self.restart()

    def restart(self):
        if self.node:
            self.stop()
        with mock.patch("coil2coil.serve.settings.load_model", _load_model):
            self.node = Node(self.settings, lambda: self.now)
        self.node.delivery.destination = self.archive
        self.intake, self.spool = self.node.intake, self.node.spool
        self.spool.claim()

    def stop(self):
        self.spool.release()

    def send(self, series, indices, transfer=None):
        """The statuses. Without a transfer, the instances come in one of their own."""
        used = transfer or self.intake.begin()
        statuses = [self.intake.receive(used, *instance(series, index)) for index in indices]
        if not transfer:
            self.intake.end(used)
        return statuses

    def wait(self, *seconds):
        """Let the node take its steps now, and after each of these times."""
        for pause in (0, *seconds):
            self.now += pause
            self.node.tidy()
            self.node.work()
            self.node.delivery.step()

    @property
    def status(self):
        return read_status(self.spool)

    @property
    def n_bytes(self):
        return sum(path.stat().st_size for path in self.root.rglob("*.dcm"))


@contextmanager
def killed_after(n_changes):
    """Let so many changes to the file system happen. Then each raises Killed, so not even a `finally` can tidy up."""

    def counted(function):
        def change(*arguments, **options):
            nonlocal n_changes
            if (n_changes := n_changes - 1) < 0:
                raise Killed
            return function(*arguments, **options)

        return change

    with ExitStack() as stack:
        for name in ("link", "mkdir", "rename", "replace", "rmdir", "unlink", "utime"):
            stack.enter_context(mock.patch.object(os, name, counted(getattr(os, name))))
        yield
