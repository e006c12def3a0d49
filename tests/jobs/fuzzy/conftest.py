import pytest

from tests.support.jobs import run_both


@pytest.fixture
def link(tmp_path):
    return lambda a, b, **options: run_both("fuzzy-intersect", a, b, tmp_path, **{"id": "rec_id"} | options)
