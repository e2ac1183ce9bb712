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

from coil2coil.cli.denoiser_options import (
    KEEP_FLOOR_HELP,
    NOISE_SCAN_HELP,
    STRENGTH_HELP,
    ModelOption,
    NoiseLevelOption,
)
from coil2coil.cli.flag_names import log_with_flags, with_flags
from coil2coil.errors import InputError
from coil2coil.serve import defaults
from coil2coil.serve.unit_conversions import BYTES_PER_MIB

if TYPE_CHECKING:
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.serve.spool import Spool

serve = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run unattended: a DICOM node, a folder or MRD.")
Strength = Annotated[float | None, Option(help=f"{STRENGTH_HELP}  [default: {defaults.STRENGTH}]")]
NoiseScan = Annotated[str | None, Option(metavar="FILE", help=NOISE_SCAN_HELP)]
KeepFloor = Annotated[bool | None, Option("--keep-floor", help=KEEP_FLOOR_HELP)]
Threads = Annotated[int | None, Option(min=1, help="Processor threads for the network.")]
SpoolFolder = Annotated[Path, Option("--spool", metavar="DIR", help="The node's spool.")]
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last exists on Windows, whose service wrappers send it


def _with_default(help_text: str, default: object) -> str:
    """Add a default to an option's help. The option's own default is None, which lets the settings file decide."""
    return f"{help_text}  [default: {default}]".lstrip()


@serve.command()
def dicom(
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="These settings, and rules for series.")] = None,
    spool: Annotated[str | None, Option(metavar="DIR", help="A folder of the node's own.")] = None,
    allow: Annotated[list[str] | None, Option(metavar="TITLE", help="A sender's AE title. Repeatable.")] = None,
    send_to: Annotated[str | None, Option(metavar="TITLE@HOST:PORT", help="Where the results go.")] = None,
    port: Annotated[int | None, Option(help=_with_default("", defaults.DICOM_PORT))] = None,
    bind: Annotated[str | None, Option(metavar="ADDRESS", help=_with_default("", defaults.BIND_ADDRESS))] = None,
    ae_title: Annotated[str | None, Option(help=_with_default("", defaults.AE_TITLE))] = None,
    settle: Annotated[
        float | None, Option(help=_with_default("Seconds of quiet that end a series.", defaults.SETTLE_SECONDS))
    ] = None,
    idle: Annotated[
        float | None, Option(help=_with_default("The same while its sender stays connected.", defaults.IDLE_SECONDS))
    ] = None,
    linger: Annotated[
        float | None,
        Option(help=_with_default("Seconds that a denoised series stays.", f"{defaults.LINGER_PER_SETTLE} × settle")),
    ] = None,
    keep_failed: Annotated[
        float | None, Option(help=_with_default("Days that failures stay.", defaults.KEEP_FAILED_DAYS))
    ] = None,
    max_associations: Annotated[int | None, Option(help=_with_default("", defaults.MAX_ASSOCIATIONS))] = None,
    max_object: Annotated[float | None, Option(help=_with_default("MiB.", defaults.MAX_OBJECT_MIB))] = None,
    max_spool: Annotated[float | None, Option(help=_with_default("MiB.", defaults.MAX_SPOOL_MIB))] = None,
    tls_in: Annotated[bool | None, Option("--tls-in", help="Ask senders for TLS and a certificate.")] = None,
    tls_out: Annotated[bool | None, Option("--tls-out", help="Send over TLS.")] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="The node's certificate.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its key.")] = None,
    tls_ca: Annotated[str | None, Option(metavar="FILE", help="The authority of the peers' certificates.")] = None,
    model: ModelOption = None,
    strength: Strength = None,
    noise_level: NoiseLevelOption = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Take MR series over DICOM, and send each one on denoised."""
    given = {name: value for name, value in locals().items() if name != "config" and value != []}
    with _service("pynetdicom") as stop:
        from coil2coil.serve.node import Node
        from coil2coil.serve.settings import read_settings

        os.umask(0o077)  # only this user may read what the node stores
        Node(read_settings(config, given)).serve(stop)


@serve.command()
def folder(
    source: Annotated[Path, Argument(metavar="IN", help="The folder to watch.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The folder to write.")],
    settle: Annotated[
        float, Option(min=0.1, help="Seconds that a folder's files must stay unchanged.")
    ] = defaults.SETTLE_SECONDS,
    include: Annotated[list[str] | None, Option(metavar="SERIES", help="As for denoise.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="SERIES", help="As for denoise.")] = None,
    model: ModelOption = None,
    strength: Strength = None,
    noise_level: NoiseLevelOption = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Denoise what arrives in a folder."""
    with _service() as stop:
        from coil2coil.serve.watched_folder import watch
        from coil2coil.study.options import Options

        options = Options(include=include or [], exclude=exclude or [])
        denoiser = _denoiser(model, strength, noise_level, noise_scan, keep_floor, threads)
        watch(source, output, denoiser, options, settle, stop)


@serve.command()
def mrd(
    port: Annotated[int, Option(min=0, max=65535)] = defaults.MRD_PORT,
    bind: Annotated[str, Option(metavar="ADDRESS")] = defaults.BIND_ADDRESS,
    max_session: Annotated[float, Option(min=0, help="MiB that one client may send.")] = defaults.MAX_SESSION_MIB,
    model: ModelOption = None,
    strength: Strength = None,
    noise_level: NoiseLevelOption = None,
    noise_scan: NoiseScan = None,
    keep_floor: KeepFloor = None,
    threads: Threads = None,
) -> None:
    """Speak the MRD streaming protocol: images or readouts in, denoised images out."""
    with _service("ismrmrd") as stop:
        from coil2coil.serve import mrd

        denoiser = _denoiser(model, strength, noise_level, noise_scan, keep_floor, threads)
        mrd.serve(bind, port, denoiser, max_session * BYTES_PER_MIB, stop)


@serve.command()
def status(
    spool: SpoolFolder,
    max_wait: Annotated[
        float, Option(min=0, help="Minutes that an instance may have waited.")
    ] = defaults.MAX_WAIT_MINUTES,
) -> None:
    """Show what a DICOM node holds. Exits with 1 if something has failed or waited too long, or there is no room."""
    from coil2coil.serve.status import read_status

    found = read_status(_open_spool(spool))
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
    needs_attention = found.failures or is_overdue or found.is_full
    raise Exit(1 if needs_attention else 0)


@serve.command()
def retry(spool: SpoolFolder, names: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None) -> None:
    """Put failures back in the queue: those named, or all."""
    opened = _open_spool(spool)
    if unknown := set(names or []) - opened.failures().keys():
        raise InputError(f"nothing has failed as {min(unknown)}; `coil2coil serve status` lists the IDs")
    chosen = list(dict.fromkeys(names or opened.failures()))
    for name in chosen:
        opened.request_retry(name)
    print(f"{len(chosen)} put back")


def _open_spool(path: Path) -> "Spool":
    """Open the spool of a node that runs in another process."""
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
    """Make the denoiser from the options that the servers share."""
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.study.stated_noise_level import read_noise_level

    return Denoiser(
        load_model(model, threads=threads),
        defaults.STRENGTH if strength is None else strength,
        noise_level=read_noise_level(noise_level, noise_scan),
        keep_floor=bool(keep_floor),
    )


@contextmanager
def _service(*needs: str) -> Iterator[threading.Event]:
    """Set up the log and the signals for a server, and end the process when the server returns.

    Only coil2coil's own log is kept, since those of pynetdicom and pydicom quote the headers that they are sent.

    Args:
        needs: The packages from the serve extra that this server imports.

    Yields:
        An event that is set when the process is told to stop.
    """
    if not all(map(find_spec, needs)):
        raise InputError('this needs the serve extra; in the coil2coil folder, run: pip install ".[serve]"')
    handler, log = logging.StreamHandler(sys.stderr), logging.getLogger("coil2coil")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(log_with_flags)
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
