"""`coil2coil serve`: run unattended beside a PACS, a folder or a scanner."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from coil2coil.cli.wording import respell, with_flags
from coil2coil.errors import InputError

if TYPE_CHECKING:
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.serve.spool import Spool

serve = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run unattended: a DICOM node, a folder or MRD.")
Model = Annotated[str | None, Option(metavar="FILE", help="A model file, in place of the bundled one.")]
Strength = Annotated[float | None, Option(help="From 0 to 1, the default.")]
NoiseLevel = Annotated[str | None, Option(metavar="NUMBER|FILE", help="The noise's standard deviation, or its map.")]
NoiseScan = Annotated[str | None, Option(metavar="FILE", help="Measure the noise level in this scan without RF.")]
KeepFloor = Annotated[bool | None, Option("--keep-floor", help="Leave the Rician noise floor in the images.")]
Threads = Annotated[int | None, Option(min=1, help="Processor threads for the network.")]
SpoolFolder = Annotated[Path, Option("--spool", metavar="DIR", help="The node's spool.")]
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last exists on Windows, whose service wrappers send it


@serve.command()
def dicom(
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="These settings, and rules for series.")] = None,
    spool: Annotated[str | None, Option(metavar="DIR", help="A folder of the node's own.")] = None,
    allow: Annotated[list[str] | None, Option(metavar="TITLE", help="A sender's AE title. Repeatable.")] = None,
    send_to: Annotated[str | None, Option(metavar="TITLE@HOST:PORT", help="Where the results go.")] = None,
    port: Annotated[int | None, Option(help="[default: 11112]")] = None,
    bind: Annotated[str | None, Option(metavar="ADDRESS", help="[default: 127.0.0.1]")] = None,
    ae_title: Annotated[str | None, Option(help="[default: COIL2COIL]")] = None,
    settle: Annotated[float | None, Option(help="Seconds of quiet that end a series.  [default: 30]")] = None,
    idle: Annotated[float | None, Option(help="The same while its sender stays connected.  [default: 300]")] = None,
    linger: Annotated[float | None, Option(help="Seconds that a denoised series stays.  [default: 5 × settle]")] = None,
    keep_failed: Annotated[float | None, Option(help="Days that failures stay.  [default: 7]")] = None,
    max_associations: Annotated[int | None, Option(help="[default: 8]")] = None,
    max_object: Annotated[float | None, Option(help="MiB.  [default: 1024]")] = None,
    max_spool: Annotated[float | None, Option(help="MiB.  [default: 20480]")] = None,
    tls_in: Annotated[bool | None, Option("--tls-in", help="Ask senders for TLS and a certificate.")] = None,
    tls_out: Annotated[bool | None, Option("--tls-out", help="Send over TLS.")] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="The node's certificate.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its key.")] = None,
    tls_ca: Annotated[str | None, Option(metavar="FILE", help="The authority of the peers' certificates.")] = None,
    model: Model = None,
    strength: Strength = None,
    noise_level: NoiseLevel = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Take MR series over DICOM, and send each one on denoised."""
    given = {name: value for name, value in locals().items() if name != "config" and value != []}
    with _service("pynetdicom") as stop:
        from coil2coil.serve.node import Node
        from coil2coil.serve.settings import read_settings

        os.umask(0o077)
        Node(read_settings(config, given)).serve(stop)


@serve.command()
def folder(
    source: Annotated[Path, Argument(metavar="IN", help="The folder to watch.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The folder to write.")],
    settle: Annotated[float, Option(min=0.1, help="Seconds that a folder's files must stay unchanged.")] = 30,
    include: Annotated[list[str] | None, Option(metavar="SERIES", help="As for denoise.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="SERIES", help="As for denoise.")] = None,
    model: Model = None,
    strength: Strength = None,
    noise_level: NoiseLevel = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Denoise what arrives in a folder."""
    with _service() as stop:
        from coil2coil.serve.folder import watch
        from coil2coil.study.options import Options

        options = Options(include=include or [], exclude=exclude or [])
        denoiser = _denoiser(model, strength, noise_level, noise_scan, keep_floor, threads)
        watch(source, output, denoiser, options, settle, stop)


@serve.command()
def mrd(
    port: Annotated[int, Option(min=0, max=65535)] = 9002,
    bind: Annotated[str, Option(metavar="ADDRESS")] = "127.0.0.1",
    max_session: Annotated[float, Option(min=0, help="MiB that one client may send.")] = 8192,
    model: Model = None,
    strength: Strength = None,
    noise_level: NoiseLevel = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Speak the MRD streaming protocol: images or readouts in, denoised images out."""
    with _service("ismrmrd") as stop:
        from coil2coil.serve import mrd

        denoiser = _denoiser(model, strength, noise_level, noise_scan, keep_floor, threads)
        mrd.serve(bind, port, denoiser, max_session * 2**20, stop)


@serve.command()
def status(
    spool: SpoolFolder,
    max_wait: Annotated[float, Option(min=0, help="Minutes that an instance may have waited.")] = 60,
) -> None:
    """Show what a DICOM node holds. Exits with 1 if something has failed or waited too long, or there is no room."""
    from coil2coil.serve.status import read_status

    found = read_status(_spool(spool))
    is_overdue = (found.longest_wait or 0) > 60 * max_wait
    oldest = "nothing waits" if found.longest_wait is None else f"{timedelta(seconds=round(found.longest_wait))}"
    print(f"to denoise: {found.n_series_to_denoise} series")
    print(f"to deliver: {found.n_instances_to_deliver} instances")
    print(f"oldest:     {oldest}{', which is too long; see the log' if is_overdue else ''}")
    print(f"room:       {'none; the spool or its disk is full' if found.is_full else 'enough'}")
    print(f"failed:     {len(found.failures)}")
    for name, failure in found.failures.items():
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(failure.time))
        print(f"  {name}  {when}  {found.n_failed_instances[name]} instances  {with_flags(failure.reason)}")
    raise Exit(int(bool(found.failures or is_overdue or found.is_full)))


@serve.command()
def retry(spool: SpoolFolder, names: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None) -> None:
    """Put failures back in the queue: those named, or all."""
    opened = _spool(spool)
    if unknown := set(names or []) - opened.failures().keys():
        raise InputError(f"nothing has failed as {min(unknown)}; `coil2coil serve status` lists the IDs")
    for name in (chosen := list(dict.fromkeys(names or opened.failures()))):
        opened.request_retry(name)
    print(f"{len(chosen)} put back")


def _spool(path: Path) -> "Spool":
    from coil2coil.serve.spool import Spool

    if not (path / "failed").is_dir():
        raise InputError(f"{path} is no spool that this user can read; give the node's own `spool`")
    return Spool(path)


def _denoiser(
    model: str | None,
    strength: float | None,
    noise_level: str | None,
    noise_scan: str | None,
    keep_floor: bool | None,
    threads: int | None,
) -> "Denoiser":
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.study.given_images import read_noise_level

    return Denoiser(
        load_model(model, threads=threads),
        1 if strength is None else strength,
        noise_level=read_noise_level(noise_level, noise_scan),
        keep_floor=bool(keep_floor),
    )


@contextmanager
def _service(*needs: str) -> Iterator[threading.Event]:
    """Only our own log is kept: pynetdicom's and pydicom's quote what they are sent. The event is set to stop."""
    if not all(map(find_spec, needs)):
        raise InputError('this needs the serve extra; in the coil2coil folder, run: pip install ".[serve]"')
    handler, log = logging.StreamHandler(sys.stderr), logging.getLogger("coil2coil")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(respell)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for name in ("pynetdicom", "pydicom"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    threading.excepthook = lambda failure: log.error("a connection ended with %s", failure.exc_type.__name__)
    stop = threading.Event()
    for number in signal.Signals:
        if number.name in STOP_SIGNALS:
            signal.signal(number, lambda *_: stop.set())
    yield stop
    os._exit(0)  # without waiting for a series in progress, which a restart takes up again
