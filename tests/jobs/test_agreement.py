import polars as pl
import pytest

from mpcnode.errors import RefusedError
from mpcnode.jobs.psi import JOB, PsiOptions
from mpcnode.jobs.runner import NodeSetup, run_job
from mpcnode.jobs.spec import Source
from mpcnode.net.memory import run_pair
from tests.support.jobs import run_both

TABLE = pl.DataFrame({"id": ["x", "y", "z"], "part": ["p", "q", "r"], "age": [30, 40, 50]})


@pytest.mark.parametrize("job", ["psi", "psi-bucketize"])
def test_keys_of_different_lengths_are_refused(job, tmp_path):
    with pytest.raises(RefusedError, match=r"2 columns here and 1 at b|1 column here and 2 at a"):
        run_both(job, TABLE, TABLE, tmp_path, id="id,part", peer_id="id")


def test_a_peer_with_too_many_rows_is_refused(tmp_path):
    TABLE.write_csv(path := tmp_path / "table.csv")
    options = PsiOptions(id="id")
    prepared = JOB.prepare(Source(path, path.name, tmp_path), options)
    seats = NodeSetup("a", "b", max_peer_rows=2), NodeSetup("b", "a")
    with pytest.raises(RefusedError, match="b brings more than the 2 rows"):
        run_pair(lambda index, link: run_job("psi", options, prepared, link, seats[index], tmp_path))
