"""The long proofs of benchmarks/bad_days.py, in small. Each raises unless all is as it should be."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits another process")


def test_resets_change_neither_the_result_nor_the_payload(tmp_path):
    from benchmarks.bad_days import resets

    assert resets(tmp_path, rows=2000, count=6, outage_seconds=1)["reconnections"] >= 3


def test_each_fault_loses_no_result_and_leaves_nothing_behind(tmp_path):
    from benchmarks.bad_days import FAULTS, faults

    assert faults(tmp_path, len(FAULTS))["outcomes"]["client disk: fetched later"] == 1
