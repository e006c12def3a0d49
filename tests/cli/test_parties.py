"""Trials and dry runs with contributors."""

import json

import polars as pl
import pytest

import mpcnode
from mpcnode.node.home.folder import Home

TRIAL = ("--input", "a.csv", "--peer-input", "b.csv", "--id", "id", "--peer-id", "key")


@pytest.fixture(autouse=True)
def third_table(tmp_path):
    (tmp_path / "c.csv").write_text("who,calls,bad\nx,3,1\nz,8,0\n007,1,0\n")


def test_a_contributor_has_its_own_options_and_follow_on_jobs_add_it(mpc, tmp_path):
    own = [
        word for text in ("id=who", "label=bad", "features=calls") for word in ("--party-option", f"c.{text}")
    ]
    words = ("run", "psi-bucketize", *TRIAL, "--party", "c=c.csv", *own, "--buckets", 2, "--out", "out")
    mpc(*words)
    table = mpcnode.reveal(tmp_path / "out/a", tmp_path / "out/b")
    assert sorted(table.columns) == ["a.age", "b.spend", "c.bad", "c.calls"] and len(table) == 2
    shares = ("--input", "out/a/buckets.shares", "--peer-input", "out/b/buckets.shares")
    assert list(json.loads(mpc("run", "woe-iv", *shares, "--out", "iv", "--json").stdout)) == ["a", "b", "c"]
    assert "earlier result" in mpc(*words, status=2).stderr
    mpc("run", "psi", *TRIAL, "--out", "out", "--force")
    assert sorted(folder.name for folder in (tmp_path / "out").iterdir()) == ["a", "b"]


def test_a_trial_in_python_with_no_table_on_either_node():
    tables = {"x": pl.DataFrame({"c": [1] * 5 + [2]}), "y": pl.DataFrame({"c": [1, 3, 3, 3]})}
    a, _, x, y = mpcnode.trial("avf-clean", parties=tables, threshold=2)
    assert [side.table("clean")["c"].to_list() for side in (x, y)] == [[1] * 5, [1, 3, 3, 3]]
    assert a.report["rows"] == 0 and a.report["rows_by_party"] == {"x": 6, "y": 4}


def test_a_contributors_bad_input_is_named(mpc):
    error = mpc("run", "psi", *TRIAL, "--party", "c=c.csv", "--out", "out", status=2).stderr
    assert "On side c (--party)" in error and "'id'" in error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("psi", *TRIAL, "--party", "c.csv"), "--party c=c.csv"),
        (("psi", *TRIAL, "--party", "B=c.csv"), "another name"),
        (("psi", *TRIAL, "--party", "../c=c.csv"), "cannot name a party"),
        (("psi", *TRIAL, "--party", "c=c.csv", "--party-option", "d.id=who"), "which no --party does"),
        (("psi", *TRIAL, "--party", "c=c.csv", "--party-option", "c.count-only=1"), "own options are"),
        (("psi", "--party", "c=c.csv", "--id", "id"), "at least two tables"),
        (("fuzzy-intersect", "--input", "a.csv", "--party", "c=c.csv"), "exactly two parties"),
        (("psi", "--name", "m", "--parties", "bank,shop", "--id", "id"), "Give --input"),
        (("psi", "--name", "m", "--parties", "bank,shop,bank", "--id", "id"), "each named once"),
        (("psi", "--peer-dataset", "m", "--parties", "x,y,z", "--id", "id"), "goes with --name"),
    ],
)
def test_mistakes_are_named_before_anything_starts(mpc, words, message):
    assert message in mpc("run", *words, "--out", "out", status=2).stderr


def test_a_dry_run_for_each_role(mpc, tmp_path):
    def dry_run(name, *words):
        Home.init(tmp_path / name, name)
        return mpc("run", "psi", "--home", name, "--parties", "bank,shop,telco", "--dry-run", *words).stdout

    assert "The plan" in dry_run("bank", "--input", "a.csv", "--id", "id")
    assert "No table: it only computes." in dry_run("shop")
    shown = dry_run("telco", "--input", "c.csv", "--id", "who")
    assert "bank and shop together can read the upload of telco" in shown and "The upload of telco: " in shown


def test_a_dry_run_assumes_no_second_label(mpc):
    words = ("--input", "c.csv", "--id", "who", "--label", "bad", "--dry-run")
    for others in ((), ("--parties", "x,y,z")):
        assert "The plan" in mpc("run", "psi-bucketize", *words, *others).stdout
