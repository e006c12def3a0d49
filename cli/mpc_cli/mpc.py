"""The analyst's command. Each subcommand imports what it needs, so that `mpc --help` answers at once."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mpc_cli.common import PATH, SETTINGS, Group, force_flag, home_flag, json_flag
from mpc_cli.display import aligned, show, show_json, show_section, tell
from mpc_cli.failures import run_command
from mpcnode.errors import InputError, PeerLostError
from mpcnode.node.home.access import find_home
from mpcnode.tables.spill import forbid_spilling
from mpcnode.version import VERSION

if TYPE_CHECKING:
    from mpcnode.client.control import NodeConnection

_EXAMPLES = """\b
Examples:
  mpc demo
  mpc run psi --input a.csv --peer-input b.csv --id email --out result
  mpc run psi --input a.csv --name march --id email --out result

\b
Exit status: 0 done, 2 bad input or options, 3 the peer refused or disagrees,
4 the peer is unreachable or was lost, 1 anything else."""


class _Commands(Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] == "run":
            self.add_command(importlib.import_module("mpc_cli.run").run)
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings=SETTINGS, epilog=_EXAMPLES)
@click.version_option(VERSION)
def mpc() -> None:
    """Prepare joint data with a partner, without showing it to them."""


# Listed here, and replaced by the real one when it is called.
mpc.add_command(click.Group("run", help="Run this side of a job, or try both sides on this machine."))


@mpc.command()
@click.argument("job", default="psi-bucketize")
@click.option("--out", type=PATH, metavar="FOLDER", help="Keep the results, in OUT/a, OUT/b and so on.")
@click.option(
    "--parties",
    type=click.IntRange(2, 8),
    default=2,
    metavar="N",
    help="With 3 or more, c and so on contribute.",
)
@force_flag
def demo(job: str, out: Path | None, parties: int, force: bool) -> None:
    """Try a job on generated tables, between two nodes on this machine.

    JOB is psi-bucketize unless you name another; `mpc run --help` lists them.
    """
    from mpc_cli.progress import RunDisplay
    from mpc_cli.reports import show_cost, show_result
    from mpcnode.client.demo import run_demo

    with RunDisplay() as display:
        shown = run_demo(job, out, force, display, parties)
    for report, table in zip(shown.reports, shown.tables, strict=True):
        head = aligned([table.columns, *table.head(3).rows()])
        show_section(f"{report['party']} holds {len(table):,} generated rows, such as", head)
    show("")
    show_cost(shown.reports[0])
    for report in shown.reports:
        show_result(report, out and out / report["party"])
    show_section("The result", shown.explanation)
    show("", f"Next, with your own files: mpc run {job} --help")


@mpc.command()
@click.argument("job", default="psi-bucketize")
@click.option("--out", type=PATH, metavar="FOLDER", required=True, help="Where a.csv and b.csv go.")
def sample(job: str, out: Path) -> None:
    """Write the demo's tables, and print the commands that run on them."""
    from mpc_cli.flags import command_for_step
    from mpcnode.client.demo import write_sample

    steps = write_sample(job, out)
    tell(f"Wrote a.csv and b.csv to {out}. Try:")
    show(*(command_for_step(step, before, out) for before, step in zip([None, *steps], steps, strict=False)))


@mpc.command()
@click.argument("first", type=PATH)
@click.argument("second", type=PATH)
@click.option(
    "-o", "--out", type=PATH, metavar="FILE", required=True, help="A .csv or .parquet file; for trees, .txt."
)
@force_flag
def reveal(first: Path, second: Path, out: Path, force: bool) -> None:
    """Join both parties' shares into the table that they hide.

    FIRST and SECOND are the two result folders, or share files, of one run.

    \b
    Example:
      mpc reveal result/a result/b -o table.csv
    """
    from mpcnode.client.reveal import reveal_to_file

    table = reveal_to_file(first, second, out, force)
    show(f"Wrote {len(table):,} rows of {table.width} columns to {out}.")


@mpc.command()
@home_flag
@click.option("--limit", type=click.IntRange(1, 100_000), default=50, metavar="N", help="[default: 50]")
@json_flag
def jobs(home: Path | None, limit: int, as_json: bool) -> None:
    """List this node's jobs, newest first."""
    from mpcnode.client import party

    records = party.jobs(find_home(home), "", limit)
    if as_json:
        show_json([_as_dict(record) for record in records])
    elif records:
        rows = [(r.id, r.job, r.name, r.peer, r.state, r.submitted_at, r.error or r.stage) for r in records]
        show(*aligned([("ID", "JOB", "NAME", "PEER", "STATE", "SUBMITTED", "DETAIL"), *rows]))
    else:
        show("This node has run no job yet.")


@mpc.command()
@click.argument("job", required=False)
@home_flag
@json_flag
def status(job: str | None, home: Path | None, as_json: bool) -> None:
    """Show the state of the node, or of a JOB (by id or name)."""
    from mpcnode.client import party

    found: list[Any]
    if job:
        found = party.jobs(find_home(home), job, limit=1)
    else:
        with _control(home) as control:
            found = [control.status()]
    if not found:
        raise InputError(f"This node has no job {job!r}. See `mpc jobs`.")
    fields = _as_dict(found[0])
    if as_json:
        show_json(fields)
        return
    if not job:
        fields["peers"] = [f"{peer['name']} ({_connection(peer['connected'])})" for peer in fields["peers"]]
    rows = [(key, ", ".join(value) if isinstance(value, list) else value) for key, value in fields.items()]
    show(*aligned([(key.replace("_", " "), value) for key, value in rows if value != ""]))


@mpc.command()
@click.argument("job")
@home_flag
@json_flag
def cancel(job: str, home: Path | None, as_json: bool) -> None:
    """Stop a JOB (its id or name) on both sides, or withdraw an upload."""
    from mpcnode.client import party

    records = party.cancel(find_home(home), job)
    if not records:
        raise InputError(f"No job {job!r} is under way on this node. See `mpc jobs`.")
    if as_json:
        show_json([_as_dict(record) for record in records])
    else:
        show(*(f"Cancelled {record.id} ({record.job}, {record.name})." for record in records))


@mpc.command()
@click.argument("job")
@home_flag
@click.option("--out", type=PATH, metavar="FOLDER", required=True, help="A new or empty folder.")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="How long to wait for the job to start.  [default: as long as it waits; for a contributor, an hour]",
)
@force_flag
@json_flag
def fetch(job: str, home: Path | None, out: Path, wait: float | None, force: bool, as_json: bool) -> None:
    """Wait for a JOB (its id, run id or name), and get its result.

    You left it with --detach, your link broke, or a peer ran it against an offer.
    """
    from mpc_cli.progress import RunDisplay
    from mpc_cli.reports import show_result
    from mpcnode.client import party

    with RunDisplay() as display:
        report = party.fetch(find_home(home), job, out, force, wait, display)
    show_json(report) if as_json else show_result(report, out)


@mpc.command()
@home_flag
@click.option("--check", is_flag=True, help="Try each step of reaching each peer. Exits 4 if one fails.")
@json_flag
def peers(home: Path | None, check: bool, as_json: bool) -> None:
    """List the trusted partners, and whether they are connected."""
    from mpcnode.client import party

    node = party.peers(find_home(home), check)
    for warning in node.warnings:
        tell(f"Warning: {warning}")
    if as_json:
        show_json([_as_dict(peer) for peer in node.peers])
    else:
        show(*([] if node.peers else ["This node trusts no one yet. Add a partner with `mpcnode trust`."]))
        for peer in node.peers:
            rows = [
                ("address", peer.address or "none: it dials this node"),
                ("fingerprint", peer.fingerprint),
                ("expires", peer.expires_at),
                ("version", peer.version),
                ("problem", peer.problem),
                ("waits under", ", ".join(peer.waiting)),
                *((step.step, f"{'ok' if step.ok else 'FAILED'}  {step.detail}") for step in peer.checks),
            ]
            show(f"{peer.name}: {_connection(peer.connected)}")
            show(*(f"  {line}" for line in aligned([row for row in rows if row[1]])))
    if failed := [
        f"{peer.name} at {step.step!r}" for peer in node.peers for step in peer.checks if not step.ok
    ]:
        raise PeerLostError(f"The check failed for {', '.join(failed)}.")


def _control(home: Path | None) -> "NodeConnection":
    from mpcnode.client.control import NodeConnection

    return NodeConnection(find_home(home))


def _connection(is_connected: bool) -> str:
    return "connected" if is_connected else "not connected"


def _as_dict(message: Any) -> dict[str, Any]:
    """Unlike protobuf's own JSON, this keeps 64-bit counts as numbers."""
    fields = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        convert = _as_dict if field.message_type else lambda item: item
        fields[field.name] = [*map(convert, value)] if field.is_repeated else convert(value)
    return fields


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its core would write diagnostics over ours
    forbid_spilling()
    run_command(mpc)
