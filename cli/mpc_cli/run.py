"""`mpc run JOB`: one command for each job in the registry, built only when it is asked for."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from mpc_cli.common import PATH, Command, force_flag, home_flag, json_flag
from mpc_cli.display import show, show_json
from mpc_cli.flags import command_for_peer, given, job_flags, party_files, party_values, twin_flags
from mpc_cli.progress import RunDisplay
from mpc_cli.reports import show_cost, show_preview, show_result
from mpcnode.client.request import Arrangement, JobRequest, party_names, user_input
from mpcnode.client.trial_requests import trial_requests
from mpcnode.errors import InputError
from mpcnode.jobs.options import flag
from mpcnode.jobs.registry import JOBS, load_job
from mpcnode.limits import MAX_LANES
from mpcnode.node.home.access import find_home
from mpcnode.node.policy.consent import check_explicit

_SHARED_FLAGS = [
    click.option(
        "--input",
        "given_input",
        metavar="FILE",
        help="This side's input: a file, a folder of Parquet parts, or a postgresql:// or sqlite:// address. "
        "With contributors, a computing party may have none.",
    ),
    click.option("--input-sql", metavar="TEXT", help="The query, where --input is a database."),
    click.option("--out", type=PATH, metavar="FOLDER", help="A new or empty folder for the result."),
    click.option("--name", metavar="NAME", help="Wait for the peer to submit the same job under this name."),
    click.option("--peer-dataset", metavar="NAME", help="Start alone, against data that the peer offers."),
    click.option(
        "--peer-input",
        "given_peer_input",
        metavar="FILE",
        help="Try it on this machine, as parties a and b. Results go to OUT/a and OUT/b.",
    ),
    click.option("--peer-input-sql", metavar="TEXT", help="The query, where --peer-input is a database."),
    click.option(
        "--party",
        "contributors",
        multiple=True,
        metavar="NAME=FILE",
        help="In a trial, a contributor and its input. Results go to OUT/NAME. May be repeated.",
    ),
    click.option(
        "--party-option",
        "party_options",
        multiple=True,
        metavar="NAME.OPTION=VALUE",
        help="In a trial, a contributor's own option, as in c.features=age,income. May be repeated.",
    ),
    click.option(
        "--parties",
        metavar="A,B,C…",
        help="With --name, every party. The first two compute; the others upload sealed shares to them.",
    ),
    click.option(
        "--detach", is_flag=True, help="Leave once the input has arrived. `mpc fetch` gets the result."
    ),
    home_flag,
    click.option("--peer", metavar="NAME", help="The partner, if several are trusted."),
    click.option(
        "--wait",
        type=click.FloatRange(min=0),
        metavar="SECONDS",
        help="How long to wait for the peer.  [default: an hour]",
    ),
    click.option(
        "--executor",
        type=click.Choice(["threads", "ray"]),
        help="What runs the job's lanes.  [default: as in node.toml]",
    ),
    click.option(
        "--lanes",
        type=click.IntRange(1, MAX_LANES),
        metavar="N",
        help="The most parts of the job to run at once.  [default: as in node.toml, or one a core]",
    ),
    click.option(
        "--dry-run", is_flag=True, help="Check the file and say who would learn what. Sends nothing."
    ),
    force_flag,
    json_flag,
]


class JobCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(JOBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        job = load_job(cmd_name)
        command = _JobCommand(
            cmd_name,
            callback=partial(_run, cmd_name),
            help=job.summary,
            short_help=job.summary,
            epilog=f"\b\nExample:\n  {job.example}",
        )
        for add_flag in _SHARED_FLAGS:
            add_flag(command)
        command.sections = {
            "Options of this job": job_flags(job.options),
            "Running it": command.params,
            "With --peer-input, where b differs from a": twin_flags(job.options),
        }
        command.params = [option for options in command.sections.values() for option in options]
        return command


class _JobCommand(Command):
    sections: dict[str, Sequence[click.Parameter]]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self.sections.items():
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)


run = JobCommands("run", help="Run this side of a job, or try both sides on this machine.")


def _run(
    job: str,
    /,
    *,
    given_input: str | None,
    input_sql: str | None,
    out: Path | None,
    name: str | None,
    peer_dataset: str | None,
    given_peer_input: str | None,
    peer_input_sql: str | None,
    contributors: tuple[str, ...],
    party_options: tuple[str, ...],
    parties: str | None,
    detach: bool,
    home: Path | None,
    peer: str | None,
    wait: float | None,
    executor: str | None,
    lanes: int | None,
    dry_run: bool,
    force: bool,
    as_json: bool,
    **typed: Any,
) -> None:
    kind, names = load_job(job).options, party_names(parties)
    values = kind.with_files_read(given(typed))
    if (input_sql and not given_input) or (peer_input_sql and not given_peer_input):
        raise InputError("--input-sql goes with --input, and --peer-input-sql with --peer-input.")
    own_input = user_input(given_input, input_sql) if given_input else None
    peer_input = user_input(given_peer_input, peer_input_sql) if given_peer_input else None
    is_trial = bool(peer_input or contributors)
    ways = sum(bool(way) for way in (name, peer_dataset, is_trial))
    if not (own_input or names or contributors):
        raise click.UsageError("Missing option '--input'.")
    if ways > 1 or not (ways or dry_run):
        raise InputError(
            "Give one of --name (the peer submits the job too), --peer-dataset (the peer offers its data) "
            "and --peer-input (a trial on this machine)."
        )
    if is_trial and (names or detach):
        raise InputError("--parties and --detach are for real partners. A trial takes --party NAME=FILE.")
    twins = sorted(values.keys() - kind.model_fields.keys()) + ["party_option"] * bool(party_options)
    if twins and not is_trial:
        raise InputError(f"{flag(twins[0])} needs --peer-input. A real peer chooses its own columns.")
    own = party_values(kind, party_options)
    trial = (
        trial_requests(job, own_input, peer_input, values, party_files(contributors), own)
        if is_trial
        else None
    )
    request = JobRequest(job, own_input, values)
    if own_input and (name or peer_dataset):
        check_explicit(request.options())

    if dry_run:
        from mpcnode.client.preview import preview_on_node, preview_trial

        preview = preview_trial(trial) if trial else preview_on_node(home, request, peer, names)
        show_json(asdict(preview)) if as_json else show_preview(preview)
    elif detach:
        arrangement = Arrangement(name, peer_dataset, peer, wait, executor, lanes, names)
        _detach(find_home(home), request, arrangement, out, as_json)
    elif out is None:
        raise InputError("Give --out, a new or empty folder for the result.")
    elif trial:
        _run_trial(trial, out, force, executor, lanes, as_json)
    else:
        arrangement = Arrangement(name, peer_dataset, peer, wait, executor, lanes, names)
        _run_with_partners(find_home(home), request, arrangement, out, force, as_json)


def _run_trial(
    requests: Sequence[JobRequest],
    out: Path,
    force: bool,
    executor: str | None,
    lanes: int | None,
    as_json: bool,
) -> None:
    from mpcnode.client.trial import run_trial

    with RunDisplay() as display:
        reports = run_trial(requests, out, force, display, executor, lanes)
    if as_json:
        show_json({report["party"]: report for report in reports})
        return
    show_cost(reports[0])
    for report in reports:
        show_result(report, out / report["party"])


def _detach(
    home: Path, request: JobRequest, arrangement: Arrangement, out: Path | None, as_json: bool
) -> None:
    from mpcnode.client import party

    with RunDisplay() as display:
        record, how_to_fetch = party.detach(home, request, arrangement, display)
        if out:
            display.notice(f"With --detach, nothing is written to {out} yet. Give --out to `mpc fetch`.")
    if as_json:
        show_json({"id": record.id, "job": record.job, "name": record.name, "state": record.state})
    else:
        show(how_to_fetch)


def _run_with_partners(
    home: Path, request: JobRequest, arrangement: Arrangement, out: Path, force: bool, as_json: bool
) -> None:
    from mpcnode.client import party

    name, parties = arrangement.name, arrangement.parties
    command = partial(command_for_peer, request, name, parties=parties) if name else None
    with RunDisplay(command) as display:
        report = party.run(home, request, arrangement, out, force, display)
    if as_json:
        show_json(report)
        return
    show_cost(report)
    show_result(report, out)
