"""What the commands do without a running node."""

import errno
import json
import os
import shlex
import sys
from pathlib import Path

import click
import polars as pl
import pytest

from mpc_cli.flags import command_for_peer, given
from mpc_cli.run import run as run_group
from mpcnode.client.request import JobRequest
from mpcnode.client.trial_requests import trial_requests
from mpcnode.jobs.options import split_trial
from mpcnode.jobs.registry import JOBS, load_job
from mpcnode.node.home.folder import Home
from tests.support.commands import run

TRIAL = ("run", "psi", "--input", "a.csv", "--peer-input", "b.csv", "--id", "id", "--peer-id", "key")


def parse(command):
    """The job and the option values of a command line."""
    program, verb, job, *words = shlex.split(command)
    assert (program, verb) == ("mpc", "run")
    values = run_group.get_command(click.Context(run_group), job).make_context(job, words).params
    fields = load_job(job).options.model_fields
    is_option = {name: name.removeprefix("peer_") in fields for name in values}
    return job, given({name: value for name, value in values.items() if is_option[name]})


@pytest.mark.parametrize("job", JOBS)
def test_help_has_an_example_that_is_valid(mpc, job):
    example = load_job(job).example
    assert example.splitlines()[0] in mpc("run", job, "--help").stdout
    assert job in mpc("run", "--help").stdout
    named, values = parse(example.replace("\\\n", " "))
    kind = load_job(job).options
    assert named == job
    assert kind.parse(split_trial(kind, values)[0]).model_fields_set <= values.keys()


@pytest.mark.parametrize("job", [job for job in JOBS if load_job(job).sample])
def test_the_commands_for_a_sample_and_for_the_peer_keep_the_options(mpc, job):
    kind, sample = load_job(job).options, load_job(job).sample()
    _, values = parse(mpc("sample", job, "--out", "some tables").stdout.splitlines()[-1])
    mine = JobRequest(job, Path("x"), split_trial(kind, values)[0])
    expected = kind.parse(mine.values | split_trial(kind, sample.options)[0])
    assert mine.options() == expected
    theirs = JobRequest(job, Path("x"), parse(command_for_peer(mine, "march", "bank"))[1])
    assert theirs.options().agreed() == expected.agreed()
    assert pl.read_csv("some tables/b.csv").shape == sample.tables[1].shape
    assert "exists" in mpc("sample", job, "--out", "some tables", status=2).stderr


def test_the_command_for_the_peer_is_quoted_and_leaves_out_private_choices():
    values = {"id": "my id", "features": "debts", "label": "fraud", "buckets": "16", "encoding": "gbk"}
    words = shlex.split(
        command_for_peer(JobRequest("psi-bucketize", Path("x"), values), "a; $(b) 'c'", "bank")
    )
    assert words[3:7] == ["--name", "a; $(b) 'c'", "--peer", "bank"]
    assert words[11:] == ["--id", "my id", "--features", "FEATURES", "--buckets", "16"]


def test_a_trial_gives_features_and_label_to_a_alone(mpc, tmp_path):
    values = {"id": "id", "peer_id": "key", "features": "age", "label": "bad", "buckets": "4"}
    _, b = trial_requests("psi-bucketize", tmp_path / "a.csv", tmp_path / "b.csv", values)
    assert b.values == {"id": "key", "buckets": "4"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run pso --input a.csv", "Choose one of"),
        ("run psi --input a.csv --id id --out o", "Give one of --name"),
        ("run psi --input a.csv --id id --out o --name m --peer-input b.csv", "Give one of --name"),
        ("run psi --input a.csv --id id --name m", "Give --out"),
        ("run psi --input a.csv --name m --out o", "--id"),
        ("run psi --input a.csv --id id --name m --out o --peer-id key", "--peer-id needs --peer-input"),
        ("run psi --input a.csv --id id --name m --out o", "mpcnode init"),
        ("run psi --input a.csv --id id --name m --out .", "not a result"),
        ("run psi --input a.csv --id id --peer-input c.csv --out o", "Cannot read c.csv"),
        ("run psi --input . --id id --peer-input b.csv --out o", "folder of Parquet parts"),
        ("run psi --input a.csv --id id --peer-input b.csv --out o --result-to shop", "must be a or b"),
        ("run psi --input a.csv --id id --peer-input b.csv --out o --frob", "No such option"),
        ("run psi --input a.csv --id nope --dry-run", "'id', 'age'"),
        ("run psi --input a.csv --id id --dry-run --home nowhere", "not a node's home"),
        ("run psi-bucketize --input a.csv --id id --name m --out o", "--features all"),
        ("run psi-bucketize --input a.csv --id id --peer-input b.csv --out o --buckets 1", "--buckets"),
        ("reveal a.csv b.csv -o t.csv", "not a share file"),
        ("reveal x y -o a.csv", "--force"),
        ("reveal x y -o t.xlsx", ".csv or .parquet"),
        ("sample psi --out a.csv", "names the file"),
        ("demo pso", "Choose one of"),
        ("jobs", "mpcnode init"),
    ],
)
def test_bad_requests_exit_2_and_leave_nothing(mpc, tmp_path, command, cause):
    assert cause in mpc(*command.split(), status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space"), "disk is full"),
        (PermissionError(errno.EACCES, "Permission denied", "x"), "Permission denied: x"),
        (KeyboardInterrupt(), "Interrupted"),
        (ZeroDivisionError("a\nb"), r"unexpected ZeroDivisionError (a\nb)"),
    ],
)
def test_any_other_failure_is_one_line_and_exit_1(mpc, monkeypatch, error, words):
    def fail(*_):
        raise error

    monkeypatch.setattr("mpcnode.client.trial.run_trial", fail)
    (line,) = mpc(*TRIAL, "--out", "o", status=1).stderr.strip().splitlines()
    assert words in line


def test_a_dry_run_needs_no_running_node_and_uses_its_names(mpc, tmp_path):
    bank, shop = Home.init(tmp_path / "A", "bank"), Home.init(tmp_path / "B", "shop")
    bank.trust(shop.card_path)
    before = set(tmp_path.rglob("*"))
    command = ("run", "psi", "--home", "A", "--input", "a.csv", "--id", "id", "--dry-run", "--result-to")
    preview = json.loads(mpc(*command, "shop", "--json").stdout)
    assert [len(preview["learned"][name]) for name in ("bank", "shop")] == [1, 2]
    assert preview["expected_bytes"] > 0
    text = mpc(*command, "shop", "--name", "march", "--out", "o").stdout
    for words in (
        "a.csv: 4 rows",
        "What shop would learn",
        "semi-honest",
        "Expected traffic",
        "Nothing was sent",
    ):
        assert words in text
    assert "must be bank or shop" in mpc(*command, "shpo", status=2).stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_dry_run_of_a_trial_checks_both_files(mpc):
    assert "b.csv: 3 rows" in mpc(*TRIAL, "--dry-run").stdout
    assert "b.csv" in mpc(*TRIAL[:-2], "--dry-run", status=2).stderr


def test_a_dry_run_reads_a_pipe(mpc):
    reading, writing = os.pipe()
    os.write(writing, b"id\n1\n2\n")
    os.close(writing)
    with open(reading):
        assert (
            "2 rows" in mpc("run", "psi", "--input", f"/dev/fd/{reading}", "--id", "id", "--dry-run").stdout
        )


def test_a_name_with_a_comma_is_quoted(mpc, tmp_path):
    (tmp_path / "c.csv").write_text('id,"income, net","5"" disk",x\n1,2,3,4\n')
    command = ("run", "psi-bucketize", "--input", "c.csv", "--id", "id", "--dry-run")
    shown = mpc(*command, "--features", '5" disk, "income, net"').stdout
    assert "column 'income, net'" in shown and "column '5\" disk'" in shown and "column 'x'" not in shown


def test_a_dry_run_warns_of_a_leaky_method(mpc):
    command = ("run", "fuzzy-intersect", "--input", "a.csv", "--dry-run", "--threshold", "0.8")
    assert "Warning" in mpc(*command, "--method", "open-vectors").stdout
    assert "Warning" not in mpc(*command).stdout


def test_a_node_that_is_not_running_is_named(mpc, tmp_path):
    Home.init(tmp_path / "A", "bank")
    assert "mpcnode serve --home A" in mpc("status", "--home", "A", status=1).stderr


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"pydantic", "grpc", "rich", "numpy", "polars"}),
        (["run", "--help"], {"grpc", "rich", "numpy", "polars"}),
    ],
)
def test_help_imports_nothing_slow(words, unwanted):
    script = "from mpc_cli.mpc import main; main()"
    imports = run(sys.executable, "-X", "importtime", "-c", script, *words).stderr.split()
    assert "click" in imports
    assert not unwanted & set(imports)


@pytest.mark.parametrize("flag", ["--input", "--peer-input", "--peer", "--out", "--result-to", "--engine"])
def test_a_flag_that_takes_one_value_is_refused_twice(mpc, flag):
    assert f"{flag} takes one value" in mpc(*TRIAL, flag, "a", f"{flag}=b", status=2).stderr


def test_the_other_commands_refuse_a_second_value_too(mpc):
    assert "--out takes one value" in mpc("sample", "psi", "--out", "x", "--out", "y", status=2).stderr
    assert "--home takes one value" in run("mpcnode", "serve", "--home", "x", "--home", "y", status=2).stderr
