"""node.toml, and the names and addresses in it."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mpcnode.errors import InputError
from mpcnode.limits import MAX_LANES, MAX_ROWS

FORMAT = 1
MAX_JOB_NAME = 200
ANY_HOST = ("0.0.0.0", "[::]")


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        raise ValueError("a name is up to 63 letters (A to Z), digits, - and _, and starts with neither sign")
    return name


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"([A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("an address is HOST:PORT, such as mpc.example.org:7401")
    return match[1], int(match[2])


def _check_address(address: str) -> str:
    split_address(address)
    return address


def _check_proxy(url: str) -> str:
    """Python's own messages can quote the password."""
    with suppress(ValueError):
        parts = urlsplit(url := url.strip())
        if parts.scheme == "http" and parts.hostname and parts.port and parts.path in ("", "/"):
            return url
    raise ValueError(
        "a proxy is http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with signs such as / percent-encoded"
    )


Name = Annotated[str, AfterValidator(check_name)]
Address = Annotated[str, AfterValidator(_check_address)]
ExecutorName = Literal["threads", "ray"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class PeerRoute(Section):
    """How to reach one peer, where that differs from its card."""

    address: Address | None = None
    proxy: Annotated[str, AfterValidator(_check_proxy)] | None = None


class OfferedJob(Section):
    """Any further key is one of the job's options. An option that is not named keeps its default."""

    model_config = ConfigDict(extra="allow")

    input: str | None = None  # where this job takes another file than the offer's
    input_sql: str | None = None
    one_of: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}  # options that the peer picks
    from_run: dict[str, str] = {}  # "input" or a file option -> the name of an earlier run's result


class Offer(Section):
    input: str = Field(repr=False)  # relative to the home, or a database's address
    input_sql: str | None = None
    peers: list[Name] = Field(min_length=1)
    runs_per_day: int = Field(ge=1)
    max_peer_rows: int = Field(default=10_000_000, ge=1, le=MAX_ROWS)
    epsilon_budget: float = Field(default=30, ge=0)  # for each partner
    jobs: dict[str, OfferedJob] = Field(min_length=1)


class Config(Section):
    format: Literal[1] = 1
    name: Name
    listen: Address | None = None
    advertise: Address | None = None
    control: Address = "127.0.0.1:0"
    metrics: Address | None = None
    max_jobs: int = Field(default=4, ge=1, le=64)
    max_memory_mb: int | None = Field(default=None, ge=1)  # of the node and its workers together
    max_peer_rows: int = Field(default=100_000_000, ge=1, le=MAX_ROWS)  # an offer has its own
    max_upload_mb: int = Field(default=2000, ge=1, le=2000)  # for each half
    lanes: int | None = Field(default=None, ge=1, le=MAX_LANES)
    executor: ExecutorName = "threads"
    link: Literal["near", "far"] | None = None  # measured for each job unless given
    ray_address: Address | None = None
    allow: list[str] = []  # leaky option values, such as "open-vectors"
    warm: bool = True
    reconnect_seconds: float = Field(default=300, ge=0, le=7 * 86400)
    keep_results_days: float | None = Field(default=None, gt=0)
    drain_seconds: float = Field(default=600, ge=0, le=7 * 86400)
    peers: dict[Name, PeerRoute] = {}
    offers: dict[Name, Offer] = {}


def first_problem(failure: ValidationError) -> str:
    error = failure.errors()[0]
    where = ".".join(str(part) for part in error["loc"])[:120]
    what = "there is no such setting" if error["type"] == "extra_forbidden" else error["msg"]
    what = what.removeprefix("Value error, ").rstrip(".")
    return f"{where!r}: {what}" if where else what


def read_config(path: Path) -> Config:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        if values.get("format", FORMAT) != FORMAT:
            raise InputError(f"{path} is not in format {FORMAT}, which this version reads. Upgrade mpcnode.")
        return Config.model_validate(values)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{path.parent} is not a node's home. Name one with --home, or make one with `mpcnode init`."
        ) from None
    except ValidationError as failure:
        raise InputError(f"{path} is wrong at {first_problem(failure)}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}.") from None


def render_config(config: Config) -> str:
    """The node.toml of a new home. Names and addresses hold nothing that TOML would have to escape."""

    def setting(key: str, value: str | None, example: str) -> str:
        return f'{key} = "{value}"' if value else f'# {key} = "{example}"'

    return f"""\
# Settings take effect when the node starts. Offers and trust changes take effect at once.
format = {FORMAT}
name = "{config.name}"

# Where peers connect. Without it, this node only dials out.
{setting("listen", config.listen, "0.0.0.0:7401")}
# The address on this node's card, where peers must dial something other than `listen`.
{setting("advertise", config.advertise, "mpc.example.org:7401")}

# max_jobs = 4                  # further jobs queue
# metrics = "127.0.0.1:9401"    # Prometheus
"""
