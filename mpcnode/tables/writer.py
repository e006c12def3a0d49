"""Result files, which appear whole or not at all and are readable by their owner only."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from mpcnode.disk import disk_error
from mpcnode.text import ESCAPES

_FORMULA = r"^\s*[-+=@＝＋－＠]"
_SIGNED_NUMBER = r"^\s*[-+]([0-9.,]+([eE][-+]?[0-9]+)?|inf)?\s*$"
# A spreadsheet that splits on semicolons starts a new cell after one, quoted or not.
_FORMULA_AFTER_SEMICOLON = r';(\s*"*[-+=@])'


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        os.replace(draft, path)
    except (OSError, pl.exceptions.PolarsError) as error:
        if cause := disk_error(error):
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise
    finally:
        Path(draft).unlink(missing_ok=True)


def write_csv(frame: pl.DataFrame, path: Path, foreign: Collection[str] = ()) -> None:
    """Write UTF-8 CSV with every cell as it is, but for the `foreign` columns.

    Their names and cells may come from the peer, and are made inert for spreadsheets and terminals.
    """
    write_csv_batches([frame], path, foreign)


def write_csv_batches(frames: Iterable[pl.DataFrame], path: Path, foreign: Collection[str] = ()) -> None:
    """Like `write_csv`, for one or more frames with the same columns."""
    with private_file(path) as file:
        for number, frame in enumerate(frames):
            if number == 0:
                names = pl.Series(frame.columns, dtype=pl.String)
                names = _inert(names).zip_with(names.is_in(list(foreign)), names)
                names.to_frame().transpose().write_csv(file, include_header=False)
            # Named by place, since polars takes a name such as ^x$ for a pattern.
            columns = [column.alias(str(place)) for place, column in enumerate(frame)]
            columns = [
                _inert(cells) if name in foreign else cells
                for name, cells in zip(frame.columns, columns, strict=True)
            ]
            if len(columns) == 1:  # an empty cell must not become a blank line
                columns = [columns[0].cast(pl.String).fill_null("")]
            pl.DataFrame(columns).write_csv(file, include_header=False)


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    text = column.str.replace_many(ESCAPES).str.replace_all(_FORMULA_AFTER_SEMICOLON, ";'${1}")
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(column.name)
