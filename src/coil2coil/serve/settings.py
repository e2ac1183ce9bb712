"""The settings of a DICOM node, which come from the command line or from a TOML file."""

import re
import ssl
import tomllib
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.serve import defaults
from coil2coil.study.options import Options
from coil2coil.study.stated_noise_level import read_noise_level

AE_TITLE = r"[ -\[\]-~]{1,16}"
"""Up to 16 printable ASCII characters other than the backslash (DICOM PS3.5, table 6.2-1)."""
DESTINATION = re.compile(rf"(?P<title>{AE_TITLE})@\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{{1,5}})")
MAX_PORT = 65535

Title = Annotated[str, msgspec.Meta(pattern=rf"^(?! *$){AE_TITLE}$")]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Strength = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Address(NamedTuple):
    """Where a DICOM node can be reached."""

    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parse TITLE@host:port. An IPv6 host stands in square brackets."""
        match = DESTINATION.fullmatch(text)
        if not match or not 0 < int(match["port"]) <= MAX_PORT:
            raise ValueError("`send_to` is TITLE@host:port")
        return cls(match["title"], match["host"], int(match["port"]))


class Rule(msgspec.Struct, forbid_unknown_fields=True, frozen=True, rename="kebab"):
    """How to treat some series. The first rule whose `series` matches a series' number or description applies.

    An empty `series` matches any. A setting that a rule leaves as None is taken from the node's own.
    """

    series: tuple[str | int, ...] = ()
    skip: bool = False
    model: str | None = None
    strength: Strength | None = None
    separately: bool = False
    noise_level: float | str | None = None  # a number, or the path of a map
    noise_scan: str | None = None
    keep_floor: bool | None = None

    def matches(self, number: int | None, description: str) -> bool:
        """Whether this rule applies to a series. Its patterns are those of `denoise`'s option `include`."""
        return not Options(include=list(map(str, self.series))).reason_to_leave_out(number, description)


class NodeSettings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, rename="kebab"):
    """The options of `coil2coil serve dicom`, whose help describes each one, and the rules from its TOML file."""

    spool: str
    allow: Annotated[tuple[Title, ...], msgspec.Meta(min_length=1)]
    send_to: str
    port: Annotated[int, msgspec.Meta(ge=0, le=MAX_PORT)] = defaults.DICOM_PORT
    bind: str = defaults.BIND_ADDRESS
    ae_title: Title = defaults.AE_TITLE
    settle: Positive = defaults.SETTLE_SECONDS
    idle: Positive = defaults.IDLE_SECONDS
    linger: Annotated[float, msgspec.Meta(ge=0)] | None = None  # seconds
    keep_failed: Positive = defaults.KEEP_FAILED_DAYS
    max_associations: Annotated[int, msgspec.Meta(ge=1, le=1000)] = defaults.MAX_ASSOCIATIONS
    max_object: Positive = defaults.MAX_OBJECT_MIB
    max_spool: Positive = defaults.MAX_SPOOL_MIB
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    tls_in: bool = False
    tls_out: bool = False
    model: str | None = None
    strength: Strength = defaults.STRENGTH
    noise_level: float | str | None = None
    noise_scan: str | None = None
    keep_floor: bool = False
    threads: Annotated[int, msgspec.Meta(ge=1)] | None = None
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        Address.parse(self.send_to)
        tls_files = (self.tls_cert, self.tls_key, self.tls_ca)
        uses_tls = self.tls_in or self.tls_out
        if any(bool(file) != uses_tls for file in tls_files):
            raise ValueError("TLS needs `tls_cert`, `tls_key` and `tls_ca`, with `tls_in`, `tls_out` or both")

    @property
    def destination(self) -> Address:
        return Address.parse(self.send_to)

    @property
    def linger_seconds(self) -> float:
        """How long a denoised series stays in the spool, so that a late instance can join it."""
        return defaults.LINGER_PER_SETTLE * self.settle if self.linger is None else self.linger

    def denoisers(self) -> list[tuple[Rule, Denoiser | None]]:
        """Pair each rule with its denoiser, or with None if it skips. A last rule matches any series."""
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
        """Make the TLS context for receiving (`server`) or for sending, or return None if that side uses no TLS.

        Both ends of a connection must show a certificate from the one authority.
        """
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
    """Read and check the settings. Those that were `given` on the command line override those in the file."""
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
