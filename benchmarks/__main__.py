"""Run benchmark suites on fresh tables, check the results, and print Markdown tables."""

import secrets
import tempfile
from pathlib import Path

import click

from benchmarks.chart import draw_speedups
from benchmarks.suites import SUITES, Bench, Row

_LIST = "\b\n" + "\n".join(f"{name:10} {suite.__doc__}" for name, suite in SUITES.items())


@click.command(help=f"{__doc__} Without names, all but `large` run.\n\n{_LIST}")
@click.argument("names", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--rows", default=1000, show_default=True, help="For `modes`, `modelling` and `previous`.")
@click.option("--only", default="", help="Run only the works whose title holds this text.")
@click.option("--seed", type=int, help="Of the tables. A new one by default.")
@click.option("--chart", type=click.Path(path_type=Path), help="Draw the `peers` suite into this SVG file.")
def main(names: tuple[str, ...], rows: int, only: str, seed: int | None, chart: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="mpc-benchmark-") as scratch:
        bench = Bench(Path(scratch), secrets.randbelow(10**6) if seed is None else seed, only, rows)
        for name in names or [name for name in SUITES if name != "large"]:
            table = []
            for row in SUITES[name](bench):
                click.echo(row, err=True)
                table.append(row)
            click.echo(f"\n## {name} (seed {bench.seed})\n\n{_markdown(table)}")
            if chart and name == "peers":
                draw_speedups(table, chart)


def _markdown(table: list[Row]) -> str:
    columns = list(dict.fromkeys(key for row in table for key, value in row.items() if value is not None))
    cells = [["" if row.get(column) is None else str(row[column]) for column in columns] for row in table]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, ["---"] * len(columns), *cells))


main()
