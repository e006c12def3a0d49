"""The product's own jobs on served nodes."""

import io

import polars as pl
import pytest

from mpcnode.jobs.registry import JOBS
from mpcnode.node.execution import warming
from mpcnode.node.home.folder import Home
from mpcnode.node.workers.pool import Workers
from mpcnode.node.workers.warmer import Warmer
from tests.support.nodes import ServedNode, exit_codes, introduce, serving, until

OFFER = """
[offers.loans]
input = "loans.csv"
peers = ["shop"]
runs_per_day = 5
[offers.loans.jobs.psi-bucketize]
id = "id"
features = "income"
label = "bad"
one_of = { buckets = [2, 4] }
[offers.loans.jobs.woe-iv]
from_run = { input = "buckets.shares" }
exact = true
"""


def test_four_jobs_at_once_and_a_follow_on_job_against_an_offer(tmp_path):
    bank, shop = ServedNode(tmp_path, "bank", True, OFFER), ServedNode(tmp_path, "shop")
    rows = "".join(f"{n},{n},{int(n < 50) ^ (n % 5 == 0)}\n" for n in range(100))
    (bank.path / "loans.csv").write_text("id,income,bad\n" + rows)
    introduce(bank, shop)
    with serving(bank, shop):
        orders = "id,orders\n" + "".join(f"{n},{n % 2}\n" for n in range(100))
        options = {"id": "id", "features": "all", "buckets": 2}
        runs = [
            shop.submit("", orders, job="psi-bucketize", options=options, peer_dataset="loans")
            for _ in range(4)
        ]
        assert exit_codes(*runs, seconds=300) == [0] * 4, [run.message for run in runs]
        assert len({run.report["run_id"] for run in runs}) == 4
        shares = runs[1].files["buckets.shares"]
        values = shop.submit(
            "",
            shares,
            job="woe-iv",
            options={"exact": True},
            input_name="buckets.shares",
            peer_dataset="loans",
        )
        assert values.wait(300).exit_code == 0, values.message
    # Of 50 rows each, income's halves hold 40 and 10 bad ones: 2 * 0.6 * ln 4. Orders say nothing.
    found = dict(pl.read_csv(io.BytesIO(values.files["iv.csv"])).select("feature", "iv").iter_rows())
    assert found == pytest.approx({"bank.income": 1.6636, "shop.orders": 0}, abs=0.01)


@pytest.mark.parametrize("job", ["psi", "score"])
def test_warming_runs_the_sample_and_leaves_nothing(job, tmp_path, monkeypatch):
    finished, run_job = [], warming.run_job
    monkeypatch.setattr(warming, "run_job", lambda *arguments: finished.append(run_job(*arguments)["job"]))
    warming.warm_job(job, tmp_path)
    assert finished[-2:] == [job, job] and not any(tmp_path.iterdir())


@pytest.mark.parametrize("compiles", [False, True])
def test_only_a_machine_without_kernels_warms_every_job(compiles, tmp_path):
    started = []

    class Recorder:
        is_alive = True

        def __init__(self):
            self.jobs = []
            started.append(self)

        def load(self, hooks, job, warm_in):
            self.jobs.append(job)
            if compiles:
                hooks.say_compiling()

        def drop_table(self):
            pass

        def close(self):
            self.is_alive = False

    home = Home.init(tmp_path / "home", "bank")
    warmer = Warmer(home, Workers(Recorder, 1), lambda: False, lambda: None)
    warmer.start()
    until(lambda: not warmer.is_at_work)
    expected = [(["psi", "psi-bucketize"], True), (list(JOBS), False)]
    assert [(worker.jobs, worker.is_alive) for worker in started] == expected[: 1 + compiles]
