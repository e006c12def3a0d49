"""Share files: one party's XOR shares of a table, as Parquet. docs/formats.md has the format."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from mpcnode.errors import InputError
from mpcnode.limits import MAX_ROWS
from mpcnode.tables.bounds import MAX_CELL_BYTES, most_unpacked
from mpcnode.tables.parquet import open_parquet
from mpcnode.tables.strings import utf8_buffers
from mpcnode.tables.writer import private_file
from mpcnode.text import listed, printable, quoted

VERSION = 2
MEMBER = "member"
_HEADER_KEY = "mpcnode.shares"
_CHECKSUM_KEY = "mpcnode.sha256"


@dataclass(frozen=True)
class NumberShares:
    name: str
    values: NDArray[Any]  # unsigned, one a row; bits past `bits` are ignored
    bits: int
    divisor: int = 1  # public; the column is shown divided by it
    is_float: bool = False  # the 64 bits are those of a float
    is_signed: bool = False  # in two's complement


@dataclass(frozen=True)
class TextShares:
    name: str
    values: NDArray[np.uint8]  # (rows, cell bytes), shares of what `pad_text` gives


@dataclass(frozen=True)
class ShareTable:
    run_id: str
    job: str
    party: str
    parties: tuple[str, str]
    member: NDArray[np.uint8]  # shares of the bit that tells real rows from padding
    columns: Sequence[NumberShares | TextShares]
    public: dict[str, JsonValue] = field(default_factory=dict)  # the job's own facts, equal on both sides
    own: dict[str, JsonValue] = field(default_factory=dict)  # facts that only this party knows
    contributors: tuple[str, ...] = ()  # the data owners besides `parties`; each has a file without rows
    # Set by `read_shares`, from version 2 on: a secret that changes with the file's seed, header and cells.
    noise_key: bytes | None = field(default=None, repr=False)

    @property
    def rows(self) -> int:
        return len(self.member)

    def column(self, name: str) -> NumberShares | TextShares:
        return {column.name: column for column in self.columns}[name]


class _Number(BaseModel):
    type: Literal["integer", "signed", "float"]
    name: str
    bits: int = Field(ge=1, le=64)
    divisor: int = Field(ge=1, lt=2**63)

    def layout(self) -> dict[str, np.dtype[Any]]:
        return {self.name: np.min_scalar_type(2**self.bits - 1)}


class _Text(BaseModel):
    type: Literal["text"] = "text"
    name: str
    bytes: int = Field(ge=1, le=MAX_CELL_BYTES)

    def layout(self) -> dict[str, np.dtype[Any]]:
        return {f"{self.name}[{word}]": np.dtype(np.uint64) for word in range(-(-self.bytes // 8))}


class _Versioned(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")  # a bucket edge can be infinite

    version: int = Field(ge=1)


class _Header(_Versioned):
    sharing: Literal["xor"]
    run_id: str
    job: str
    party: str
    parties: tuple[str, str]
    rows: int = Field(ge=0, le=MAX_ROWS)
    columns: list[Annotated[_Number | _Text, Field(discriminator="type")]]
    public: dict[str, JsonValue]
    own: dict[str, JsonValue]
    seed: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")  # from version 2 on
    contributors: tuple[str, ...] = ()

    def layout(self) -> list[tuple[str, np.dtype[Any]]]:
        """The Parquet columns, in order."""
        parts = [part for column in self.columns for part in column.layout().items()]
        return [(MEMBER, np.dtype(np.uint8)), *parts]


def pad_text(text: pl.Series, size: int) -> NDArray[np.uint8]:
    """Each cell's UTF-8, filled up with zeros to `size` bytes. The caller has refused longer cells."""
    data, offsets = utf8_buffers(text)
    rows = np.zeros((len(text), size), np.uint8)
    rows[np.arange(size) < np.diff(offsets)[:, None]] = data
    return rows


def write_shares(table: ShareTable, path: Path) -> None:
    """Each file gets a new secret seed, from which later jobs draw this party's part of their noise."""
    header = _header_of(table)
    header.seed = secrets.token_hex(32)
    arrays = [table.member & 1, *(part for column in table.columns for part in _parts(column))]
    layout = header.layout()
    arrays = [np.ascontiguousarray(array, kind) for array, (_, kind) in zip(arrays, layout, strict=True)]
    frame = pl.DataFrame([pl.Series(name, array) for array, (name, _) in zip(arrays, layout, strict=True)])
    text = header.model_dump_json()
    metadata = {_HEADER_KEY: text, _CHECKSUM_KEY: _checksum(text, arrays)}
    with private_file(path) as file:
        frame.write_parquet(file, compression="uncompressed", statistics=False, metadata=metadata)


def read_shares(path: Path, name: str | None = None) -> ShareTable:
    """`name` is what messages call the file."""
    name = printable(name or str(path))
    if not path.is_file():
        raise InputError(f"There is no share file {name}. Check the path.")
    damaged = f"{name} is damaged, or is not a share file. Use an intact copy of a job's .shares file."
    with open_parquet(path, damaged) as file:
        metadata = {key.decode(): value.decode() for key, value in (file.metadata.metadata or {}).items()}
        text = metadata.get(_HEADER_KEY, "")
        if (version := _Versioned.model_validate_json(text).version) > VERSION:
            raise InputError(
                f"{name} is in version {version} of the share format, and this mpcnode reads only "
                f"versions up to {VERSION}. Upgrade mpcnode."
            )
        header = _Header.model_validate_json(text)
        layout = [(field.name, str(field.type)) for field in file.schema_arrow]
        if (
            layout != [(column, kind.name) for column, kind in header.layout()]
            or file.metadata.num_rows != header.rows
            or header.rows * len(layout) > most_unpacked(path.stat().st_size)  # random shares do not pack
        ):
            raise InputError(damaged)
        stored = file.read()
        stored.validate(full=True)
        if len(stored) != header.rows or any(column.null_count for column in stored.columns):
            raise InputError(damaged)
        arrays = {column: pl.Series(stored[column]).to_numpy() for column, _ in layout}
    owners = header.parties + (() if header.rows else header.contributors)
    checksum = _checksum(text, list(arrays.values()))
    if metadata.get(_CHECKSUM_KEY) != checksum or header.party not in owners:
        raise InputError(damaged)
    columns = [_from_parts(column, [arrays[part] for part in column.layout()]) for column in header.columns]
    return ShareTable(
        header.run_id,
        header.job,
        header.party,
        header.parties,
        arrays[MEMBER] & 1,
        columns,
        header.public,
        header.own,
        header.contributors,
        hmac.digest(bytes.fromhex(header.seed), checksum.encode(), "sha256") if header.seed else None,
    )


def reveal(first: Path, second: Path) -> pl.DataFrame:
    """The real rows of the table that two share files, or two result folders, hold between them."""
    one, other = (read_shares(share_file(path)) for path in (first, second))
    both = f"{printable(str(first))} and {printable(str(second))}"
    for path, table in (first, one), (second, other):
        if table.party not in table.parties:
            raise InputError(
                f"{printable(str(path))} is the record of {quoted(table.party)}, a contributor, and holds no "
                f"shares. Use the files of the two computing parties, {listed(list(table.parties))}."
            )
    if one.run_id != other.run_id:
        raise InputError(f"{both} come from different runs. Use the two parties' shares of one run.")
    if one.party == other.party:
        raise InputError(f"{both} are both shares of {quoted(one.party)}. One must be the other party's.")
    described, other_described = (
        _header_of(table).model_dump(exclude={"party", "own"}) for table in (one, other)
    )
    if described != other_described:
        raise InputError(f"{both} describe different tables. Use the files as the run wrote them.")
    members = np.flatnonzero(one.member != other.member)
    if one.job == "psi-bucketize":  # its rows stand in the order of id hashes, which both parties know
        members = members[_secret_order(len(members), [one, other])]
    columns = []
    for mine, theirs in zip(one.columns, other.columns, strict=True):
        values = (mine.values ^ theirs.values)[members]
        if isinstance(mine, TextShares):
            try:
                columns.append(_unpad_text(values).alias(mine.name))
            except pl.exceptions.PolarsError:
                raise InputError(
                    f"{both} do not combine into text. Use the files as the run wrote them."
                ) from None
        elif mine.is_float:
            columns.append(pl.Series(mine.name, values.astype(np.uint64).view(np.float64) / mine.divisor))
        elif mine.is_signed:
            spare = 64 - mine.bits
            columns.append(pl.Series(mine.name, (values.astype(np.int64) << spare >> spare) / mine.divisor))
        elif mine.divisor > 1:
            columns.append(pl.Series(mine.name, values / mine.divisor))
        else:
            columns.append(pl.Series(mine.name, values, pl.Int64 if mine.bits < 64 else pl.UInt64))
    return pl.DataFrame(columns)


def _secret_order(rows: int, tables: list[ShareTable]) -> NDArray[np.intp]:
    """A random order that takes both files to work out, and is the same each time."""
    stream = hashlib.shake_256(b"row order")
    for table in sorted(tables, key=lambda table: table.party):
        stream.update(table.noise_key or b"")
        for values in table.member, *(column.values for column in table.columns):
            stream.update(values.tobytes())
    return np.argsort(np.frombuffer(stream.digest(8 * rows), "<u8"), kind="stable")


def share_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = sorted(path.glob("*.shares"))
    if len(files) != 1:
        found = f"holds {listed([file.name for file in files])}" if files else "holds no .shares file"
        raise InputError(f"{printable(str(path))} {found}. Name one party's result folder or share file.")
    return files[0]


def _header_of(table: ShareTable) -> _Header:
    return _Header(
        version=VERSION,
        sharing="xor",
        run_id=table.run_id,
        job=table.job,
        party=table.party,
        parties=table.parties,
        rows=table.rows,
        columns=[
            _Text(name=column.name, bytes=column.values.shape[1])
            if isinstance(column, TextShares)
            else _Number(
                type="float" if column.is_float else "signed" if column.is_signed else "integer",
                name=column.name,
                bits=column.bits,
                divisor=column.divisor,
            )
            for column in table.columns
        ],
        public=table.public,
        own=table.own,
        contributors=table.contributors,
    )


def _parts(column: NumberShares | TextShares) -> list[NDArray[Any]]:
    if isinstance(column, NumberShares):
        return [_low_bits(column.values, column.bits)]
    rows, size = column.values.shape
    words = np.zeros((rows, -(-size // 8)), "<u8")
    words.view(np.uint8)[:, :size] = column.values
    return list(words.T)


def _from_parts(column: _Number | _Text, parts: list[NDArray[Any]]) -> NumberShares | TextShares:
    if isinstance(column, _Number):
        values = _low_bits(parts[0], column.bits)
        return NumberShares(
            column.name, values, column.bits, column.divisor, column.type == "float", column.type == "signed"
        )
    return TextShares(column.name, np.stack(parts, axis=1).view(np.uint8)[:, : column.bytes])


def _low_bits(values: NDArray[Any], bits: int) -> NDArray[Any]:
    mask = 2**bits - 1
    low: NDArray[Any] = values.astype(np.min_scalar_type(mask), copy=False) & mask
    return low


def _unpad_text(rows: NDArray[np.uint8]) -> pl.Series:
    cells = pl.Series(np.ascontiguousarray(rows).view(f"S{rows.shape[1]}")[:, 0], dtype=pl.Binary)
    return cells.cast(pl.String).str.strip_chars_end("\0").replace("", None)


def _checksum(header: str, arrays: list[NDArray[Any]]) -> str:
    digest = hashlib.sha256(header.encode())
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()
