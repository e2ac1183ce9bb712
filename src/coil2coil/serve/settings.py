"""What a DICOM node is told, on the command line or in a TOML file."""

import re
import ssl
import tomllib
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.study.given_images import read_noise_level
from coil2coil.study.options import Options

Title = Annotated[str, msgspec.Meta(pattern=r"^(?! *$)[ -\[\]-~]{1,16}$")]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
DESTINATION = r"([ -\[\]-~]{1,16})@\[?([\w.:-]+?)\]?:(\d{1,5})"
LINGER_PER_SETTLE = 5
"""By default a denoised series stays for this many times the settling time, so that a late instance can join it."""


class Rule(msgspec.Struct, forbid_unknown_fields=True, frozen=True, rename="kebab"):
    """The first rule whose `series` matches a number or description decides. An empty list matches any.

    What a rule leaves as None is taken from the node's settings.
    """

    series: tuple[str | int, ...] = ()
    skip: bool = False
    model: str | None = None
    strength: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    separately: bool = False
    noise_level: float | str | None = None  # a number, or the path of a map
    noise_scan: str | None = None
    keep_floor: bool | None = None

    def matches(self, number: int | None, description: str) -> bool:
        return not Options(include=list(map(str, self.series))).reason_to_leave_out(number, description)


class NodeSettings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, rename="kebab"):
    spool: str
    allow: Annotated[tuple[Title, ...], msgspec.Meta(min_length=1)]
    send_to: str
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 11112
    bind: str = "127.0.0.1"
    ae_title: Title = "COIL2COIL"
    settle: Positive = 30  # seconds
    idle: Positive = 300  # seconds
    linger: Annotated[float, msgspec.Meta(ge=0)] | None = None  # seconds
    keep_failed: Positive = 7  # days
    max_associations: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 8
    max_object: Positive = 1024  # MiB
    max_spool: Positive = 20480  # MiB
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    tls_in: bool = False
    tls_out: bool = False
    model: str | None = None
    strength: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1
    noise_level: float | str | None = None
    noise_scan: str | None = None
    keep_floor: bool = False
    threads: Annotated[int, msgspec.Meta(ge=1)] | None = None
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if not (found := re.fullmatch(DESTINATION, self.send_to)) or not 0 < int(found[3]) < 65536:
            raise ValueError("`send_to` is TITLE@host:port")
        files = (self.tls_cert, self.tls_key, self.tls_ca)
        if not (all(files) if self.tls_in or self.tls_out else not any(files)):
            raise ValueError("TLS needs `tls_cert`, `tls_key` and `tls_ca`, with `tls_in`, `tls_out` or both")

    @property
    def destination(self) -> tuple[str, str, int]:
        title, host, port = re.findall(f"^{DESTINATION}$", self.send_to)[0]
        return title, host, int(port)

    @property
    def linger_seconds(self) -> float:
        return LINGER_PER_SETTLE * self.settle if self.linger is None else self.linger

    def denoisers(self) -> list[tuple[Rule, Denoiser | None]]:
        """Each rule with its denoiser, or None if it skips. A last rule, which matches any series, has the defaults."""
        load = cache(partial(load_model, threads=self.threads))
        common_level = read_noise_level(self.noise_level, self.noise_scan)

        def denoiser(rule: Rule) -> Denoiser:
            return Denoiser(
                load(rule.model or self.model),
                self.strength if rule.strength is None else rule.strength,
                rule.separately,
                noise_level=read_noise_level(rule.noise_level, rule.noise_scan) or common_level,
                keep_floor=self.keep_floor if rule.keep_floor is None else rule.keep_floor,
            )

        return [(rule, None if rule.skip else denoiser(rule)) for rule in (*self.rules, Rule())]

    def tls(self, *, server: bool) -> ssl.SSLContext | None:
        """Both sides must show a certificate from the one authority."""
        if not (self.tls_in if server else self.tls_out):
            return None
        try:
            purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
            context = ssl.create_default_context(purpose, cafile=self.tls_ca)
            context.load_cert_chain(str(self.tls_cert), self.tls_key, password="")
        except OSError as error:
            raise InputError("the TLS files cannot be read; give PEM files, and a key with no password") from error
        context.verify_mode = ssl.CERT_REQUIRED
        if server:  # or a client that never speaks would hold up the thread that accepts all the others
            context.wrap_socket = partial(context.wrap_socket, do_handshake_on_connect=False)  # type: ignore[method-assign]
        return context


def read_settings(config: Path | None, given: dict[str, Any]) -> NodeSettings:
    """What was `given` overrides the file."""
    try:
        fields = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        fields |= {name.replace("_", "-"): value for name, value in given.items() if value is not None}
        return msgspec.convert(fields, NodeSettings)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"the settings are not valid TOML: {error}; a path with backslashes needs 'single quotes'"
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        message = re.sub(r"field `([\w-]+)`", r"setting \1", str(error)).replace("`$.", "`")
        raise InputError(f"the settings are not valid: {message}") from None
