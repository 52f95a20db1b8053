"""Reads and checks site.yaml, which describes one interrogator and the track that it watches."""

from datetime import UTC, tzinfo
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import parse_qs, urlsplit

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from slabwatch.cases.case import ARCHING, UNKNOWN
from slabwatch.cases.priority import USUAL_PRIORITIES, PriorityRule
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import FAULT_KINDS
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import Posts
from slabwatch.site.ledger import (
    ASSET_KINDS,
    DEFECT_KINDS,
    FURTHER_ASSET_KINDS,
    FURTHER_DEFECT_KINDS,
    STRUCTURE_KINDS,
)
from slabwatch.site.tracks import Tracks, Usual
from slabwatch.site.training_recipe import Recipe
from slabwatch.times import parse_zone

MAX_FILE_BYTES = 1 << 20
MAX_CHANNELS = 250_000
MAX_RATE_HZ = 1e6
HTTP_PORT = 9470
LOOK_ALIKES = {"\t": "a tab", "\xa0": "a no-break space", "\u3000": "a wide space", "：": "a wide colon"}
ROLES = ("defect", "asset", "structure")


def _relative_to_config(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("not a path; write a backslash in single quotes")
    try:
        return Path((info.context or {}).get("folder", ".")) / path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]}") from None


SitePath = Annotated[Path, AfterValidator(_relative_to_config)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Kilometre = Annotated[int, BeforeValidator(lambda post: str(post).lstrip("DKdk")), Field(ge=0, lt=10_000)]


class Settings(BaseModel):
    """A group of keys in a configuration file. Unknown keys are refused, so that a misspelling is noticed."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


AnySettings = TypeVar("AnySettings", bound=Settings)


class Source(Settings):
    """Where the interrogator's rows come from, and how they are encoded."""

    protocol: Literal["asn", "raw"] = "asn"
    endpoint: str = "tcp://127.0.0.1:3333"
    spacing_m: Annotated[Positive, Field(le=1000)] | None = None
    """The distance between channels.

    For the `asn` protocol, this setting overrides the spacing in the stream's header.
    """
    socket: Literal["sub", "pull"] = "sub"
    channels: Annotated[int, Field(gt=0, le=MAX_CHANNELS)] | None = None
    dtype: Literal["int16", "uint16", "int32", "float32", "float64"] = "int16"
    rate_hz: Annotated[float, Field(ge=1, le=MAX_RATE_HZ)] = 2000.0
    silence_s: Positive = 30.0
    """A system case is raised when no rows have arrived for this many seconds."""

    @property
    def known_rate_hz(self) -> float | None:
        """The configured rate of rows, or None if the rate comes from the stream's header."""
        return self.rate_hz if self.protocol == "raw" else None

    @field_validator("endpoint")
    @classmethod
    def _is_an_endpoint(cls, endpoint: str) -> str:
        parts = urlsplit(endpoint)
        by_tcp = parts.scheme == "tcp" and parts.hostname not in (None, "*") and parts.port
        if not (by_tcp or parts.scheme == "ipc"):
            raise ValueError("expected tcp://HOST:PORT or ipc://PATH, naming the interrogator")
        return endpoint

    @model_validator(mode="after")
    def _fits_the_protocol(self) -> Self:
        if self.protocol == "raw":
            if missing := [key for key in ("channels", "spacing_m") if getattr(self, key) is None]:
                raise ValueError(f"raw rows have no header, so give {' and '.join(missing)}")
        elif unused := sorted(self.model_fields_set & {"socket", "channels", "dtype", "rate_hz"}):
            raise ValueError(f"{', '.join(unused)}: only for protocol raw; asn's header says this itself")
        return self


def host_and_port(address: str) -> tuple[str, int]:
    """Split HOST:PORT, where an IPv6 host stands in square brackets."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _is_an_address(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 1 << 16):
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9470")
    return address


Address = Annotated[str, AfterValidator(_is_an_address)]


class Redis(Settings):
    """The Redis server to which events are sent."""

    url: str = Field(default="redis://127.0.0.1:6379/0", repr=False)
    password_file: SitePath | None = None
    ca_file: SitePath | None = None
    """A certificate authority to trust in addition to the system's own."""
    cert_file: SitePath | None = None
    key_file: SitePath | None = None
    """The private key of `cert_file`, for a server that asks its clients for certificates."""
    max_entries: Annotated[int, Field(ge=100, le=1 << 40)] = 100_000
    """Each Redis stream is trimmed to about this many events."""
    sentinels: tuple[Address, ...] = ()
    """The sentinels to ask for the primary. With them, the URL's host is their name for that primary."""
    sentinel_password_file: SitePath | None = None

    @property
    def primary_name(self) -> str:
        """The URL's host exactly as typed, since Sentinel's names are case-sensitive."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @field_validator("url")
    @classmethod
    def _is_a_redis_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("redis", "rediss", "unix") and parts.port != 0
            usable &= parts.scheme == "unix" or "@" not in parts.path + parts.fragment
        except ValueError:  # its text can quote a part of the password
            usable = False
        if not usable:
            raise ValueError("expected redis://HOST:PORT/DB, rediss://... or unix://PATH")
        return url

    @model_validator(mode="after")
    def _agrees_with_the_url(self) -> Self:
        parts = urlsplit(self.url)
        if self.password_file and (parts.password or "password" in parse_qs(parts.query)):
            raise ValueError("the url has a password, and so has password_file; keep only the file")
        if (self.ca_file or self.cert_file) and parts.scheme != "rediss":
            raise ValueError("certificates are only used over TLS, so begin the url with rediss://")
        if self.sentinels and (parts.scheme == "unix" or parts.port or not parts.hostname):
            raise ValueError("with sentinels, the url names their primary and no port: redis://mymaster/0")
        if self.sentinel_password_file and not self.sentinels:
            raise ValueError("sentinel_password_file needs sentinels")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


def is_loopback(host: str) -> bool:
    """Whether a host name or address can be reached only from this computer."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Http(Settings):
    """Where the status page and the metrics are served, and how they are protected."""

    listen: Address = f"127.0.0.1:{HTTP_PORT}"
    secret_file: SitePath | None = None
    cert_file: SitePath | None = None
    key_file: SitePath | None = None
    """The private key of `cert_file`, for serving HTTPS."""

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if not (self.secret_file or is_loopback(self.address[0])):
            raise ValueError(f"other computers can reach {self.listen}, so give a secret_file too")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return host_and_port(self.listen)


class Trains(Settings):
    """The least length and level that the tracker accepts as a train."""

    min_length_m: Positive = 40.0
    min_level_db: Positive = 12.0


class Detection(Settings):
    """How many false cases the change detector may raise, which decides its thresholds."""

    false_cases_per_km_year: Annotated[float, Field(ge=0.001, le=100)] = 1.0
    """How many false cases the site will put up with.

    Allowing fewer false cases means that small defects are found later.
    """


class Geometry(Settings):
    """The settings for the geometry car's inspections."""

    inbox: SitePath | None = None
    """The folder into which inspections are dropped."""


class Retention(Settings):
    """The limit on the size of the store."""

    max_gb: Annotated[Positive, Field(le=1e6)] = 20.0
    """Past this size, the store's oldest scans are pruned."""

    @property
    def max_bytes(self) -> int:
        return round(self.max_gb * 1e9)


class Site(Settings):
    """The whole of a site's configuration, as read from site.yaml."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    state_dir: SitePath = Field(default=Path("state"), validate_default=True)
    source: Source = Field(default_factory=Source)
    redis: Redis | None = None
    http: Http | None = None
    timezone: Annotated[tzinfo, PlainValidator(parse_zone)] = UTC
    """The zone of the times that people type and read."""
    ledger: SitePath | None = None
    track_map: SitePath | None = None
    track_names: dict[Annotated[str, Field(max_length=40)], Usual] = Field(default={}, alias="tracks")
    """Each track's name, and the direction that its trains usually take."""
    kilometres: dict[Kilometre, Annotated[float, Field(ge=0, le=10_000)]] = Field(default={}, max_length=100)
    """The true length in metres of each long or short kilometre, by the number of the post that begins it."""
    encoding: str | None = None
    """The encoding of the site's text tables, where they are not in Unicode."""
    roles: dict[str, str] = {}
    """Each word's role, which adds a kind or changes a built-in one, or else the kind that it stands for."""
    priorities: Annotated[tuple[PriorityRule, ...], Field(min_length=1)] = USUAL_PRIORITIES
    """The table that gives each case its priority."""
    trains: Trains = Field(default_factory=Trains)
    detection: Detection = Field(default_factory=Detection)
    training: Recipe = Field(default_factory=Recipe)
    geometry: Geometry = Field(default_factory=Geometry)
    retention: Retention = Field(default_factory=Retention)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    simulated: bool = False

    @field_validator("track_names")
    @classmethod
    def _are_tracks(cls, names: dict[str, Usual]) -> dict[str, Usual]:
        Tracks(names)
        return names

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str | None) -> str | None:
        import chardet

        try:
            chardet.detect(b" ", include_encodings=[encoding or "utf-8"], no_match_encoding=None)
        except ValueError:
            raise ValueError("unknown; expected a name such as gbk, big5, shift_jis or cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _has_usable_roles(self) -> Self:
        for word, role in self.roles.items():
            if not (word.isprintable() and any(map(str.isalnum, word)) and len(word) <= 100):
                raise ValueError(f"roles: {word[:40]!r} cannot be a kind")
            if role not in (*ROLES, *self.kinds):
                raise ValueError(f"roles.{word}: expected {', '.join(ROLES)}, or a kind such as crevice")
        return self

    @property
    def posts(self) -> Posts:
        return Posts(tuple(sorted(each for each in self.kilometres.items() if each[1] != 1000)))

    @model_validator(mode="after")
    def _priorities_name_kinds(self) -> Self:
        known = (*self.kinds, UNKNOWN, ARCHING, *FAULT_KINDS)
        for rule in self.priorities:
            if rule.kind not in (None, *known):
                raise ValueError(f"priorities: unknown kind {rule.kind!r}; expected {', '.join(known)}")
        return self

    @property
    def terms(self) -> SiteTerms:
        return SiteTerms(self.tracks, self.posts, self.priorities)

    @property
    def tracks(self) -> Tracks:
        return Tracks(self.track_names)

    @property
    def kinds(self) -> dict[str, str]:
        """Every kind that the site knows, with its role, which is one of `ROLES`."""
        return (
            dict.fromkeys(DEFECT_KINDS + FURTHER_DEFECT_KINDS, "defect")
            | dict.fromkeys(ASSET_KINDS + FURTHER_ASSET_KINDS, "asset")
            | dict.fromkeys(STRUCTURE_KINDS, "structure")
            | {word: role for word, role in self.roles.items() if role in ROLES}
        )

    def role(self, kind: str) -> str:
        """Return a kind's role.

        A kind that was removed from site.yaml but remains in the last readable ledger counts as an asset, so
        that it raises no alert.
        """
        return self.kinds.get(kind, "asset")

    @property
    def defect_kinds(self) -> frozenset[str]:
        return frozenset(kind for kind, role in self.kinds.items() if role == "defect")


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a key given twice, where YAML would silently keep the last value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{_shown(key.value)} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# Values stay as typed until their field reads them: YAML would make the name 007 a 7, and `no` False.
for _tag in ("bool", "float", "int", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def load_site(path: Path) -> Site:
    """Read site.yaml. Any fault in it raises a `SlabwatchError` that names the line or the key."""
    return load_settings(path, Site, least="`name: my-site`")


def load_settings(path: Path, model: type[AnySettings], least: str) -> AnySettings:
    """Read a configuration file. `least` shows what it must hold, for the message about an empty one."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SlabwatchError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MiB; is this the right file?")
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        raise SlabwatchError(f"{path}{_yaml_fault(error, path)}") from None
    except yaml.YAMLError:
        raise SlabwatchError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise SlabwatchError(f"{path}: nested too deeply; is this the right file?") from None
    if not isinstance(document, dict):
        raise SlabwatchError(f"{path}: expected keys and values, at least {least}")
    try:
        return model.model_validate(document, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise SlabwatchError(f"{path}: {'; '.join(map(_explain, error.errors()))}") from None


def _yaml_fault(error: yaml.MarkedYAMLError, path: Path) -> str:
    """Give the line and the cause of a syntax error, naming any character there that only looks right."""
    if error.problem_mark is None:
        return f": {error.problem}"
    last = error.problem_mark.line
    lines = path.read_text("utf-8", "replace").split("\n")
    for number in range(max(last - 1, 0), min(last + 1, len(lines))):  # YAML often stumbles a line late
        for character, name in LOOK_ALIKES.items():
            if character in lines[number].partition("#")[0]:
                return f" line {number + 1}: {name} is not YAML's plain space or colon ({error.problem})"
    return f" line {last + 1}: {error.problem}"


def _explain(fault: Any) -> str:
    where = ".".join(_shown(key) for key in fault["loc"] if key != "[key]")
    plainly = {
        "extra_forbidden": "unknown key",
        "unexpected_keyword_argument": "unknown key",
        "dataclass_type": "expected keys and values",
        "missing": "required",
        "model_type": "expected keys and values",
    }
    cause = plainly.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{where}: {cause}" if where else str(cause)


def _shown(key: object) -> str:
    """Return a key for a message, unless it looks like a part of a URL, which may hold a password."""
    return "(a URL)" if set(str(key)) & set("/@=&") else str(key)
