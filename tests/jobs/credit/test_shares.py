from dataclasses import replace

import pytest

from mpcnode.errors import InputError, MpcError, RefusedError
from mpcnode.ot.transfers import Transfers
from mpcnode.sharefile.format import read_shares, write_shares
from tests.jobs.credit.reference import Plain, customers
from tests.support.jobs import run_both

pytestmark = pytest.mark.parametrize("job", ["woe-iv", "train-scorecard"])


@pytest.fixture(autouse=True)
def no_work(monkeypatch):
    monkeypatch.setattr(Transfers, "_start", lambda _: pytest.fail("work began before the refusal"))


def rewrite(path, **changes):
    write_shares(replace(read_shares(path), **changes), path)


def test_different_runs(tmp_path, job):
    first, second = (customers(9).share(tmp_path, run_id=run).files for run in ("march", "april"))
    with pytest.raises(RefusedError, match=r"different runs of psi-bucketize: '(march|april)' here"):
        run_both(job, first[0], second[1], tmp_path)


@pytest.mark.parametrize("order", [(1, 0), (0, 0), (1, 1)])
def test_the_wrong_partys_file(tmp_path, job, order):
    files = customers(9).share(tmp_path).files
    with pytest.raises(MpcError, match=r"the shares of '[ab]', (but this party is|not its own)"):
        run_both(job, files[order[0]], files[order[1]], tmp_path)


def test_different_tables_under_one_run_id(tmp_path, job):
    first, second = (customers(rows).share(tmp_path).files for rows in (9, 10))
    with pytest.raises(RefusedError, match="describe different tables"):
        run_both(job, first[0], second[1], tmp_path)


def test_no_label(tmp_path, job):
    with pytest.raises(InputError, match=r"has no label.*--label"):
        run_both(job, *customers(9).share(tmp_path, label=None).files, tmp_path)


def test_no_feature(tmp_path, job):
    with pytest.raises(InputError, match="no feature"):
        run_both(job, *Plain({}, customers(9).label, 5).share(tmp_path).files, tmp_path)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: b"id,x\n1,2\n", lambda data: data[:99] + bytes(60) + data[159:]],
)
def test_a_damaged_file(tmp_path, job, damage):
    files = customers(900).share(tmp_path).files
    files[1].write_bytes(damage(files[1].read_bytes()))
    with pytest.raises(InputError, match=r"b\.shares is damaged"):
        run_both(job, *files, tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"job": "avf-clean", "public": {}},
        {"public": {"buckets": 5, "label": "a.gone"}},
        {"own": {"run_id": "run-1", "buckets": 5, "ties": "keep", "features": {}}},
    ],
)
def test_another_kind_of_share_file(tmp_path, job, changes):
    files = customers(9).share(tmp_path).files
    rewrite(files[0], **changes)
    with pytest.raises(InputError, match="does not hold shared buckets"):
        run_both(job, *files, tmp_path)


@pytest.mark.parametrize("use", ["x0", "a.bad"])
def test_use_must_name_a_feature(tmp_path, job, use):
    with pytest.raises(InputError, match=r"Its columns are 'a\.x0', 'b\.x1'"):
        run_both(job, *customers(9).share(tmp_path).files, tmp_path, use=use)
