import pytest

from tests.evidence.jobs.credit import run_earlier


@pytest.fixture(scope="session")
def earlier(tmp_path_factory):
    return run_earlier(tmp_path_factory.mktemp("earlier"))
