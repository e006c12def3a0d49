"""Writing the table that two share files hide."""

from pathlib import Path

import polars as pl

from mpcnode.errors import InputError
from mpcnode.sharefile.format import reveal
from mpcnode.tables.writer import private_file, write_csv


def reveal_to_file(first: Path, second: Path, out: Path, force: bool) -> pl.DataFrame:
    if out.is_dir() or out.suffix.lower() not in (".csv", ".parquet", ".txt") or not out.parent.is_dir():
        raise InputError(
            f"Cannot write the table to {out}. Name a .csv or .parquet file in an existing folder, "
            "or for model.shares a .txt file, which LightGBM loads."
        )
    if out.exists() and not (force and out.is_file()):
        raise InputError(f"{out} exists. Choose another name, or replace it with --force.")
    table = reveal(first, second)
    if out.suffix.lower() == ".parquet":
        with private_file(out) as file:
            table.write_parquet(file)
    elif out.suffix.lower() == ".txt":
        from mpcnode.jobs.credit.lightgbm import to_lightgbm

        model = to_lightgbm(first, second)
        with private_file(out) as file:
            file.write(model.encode())
    else:
        write_csv(table, out, foreign=table.columns)
    return table
