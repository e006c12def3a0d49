import pandas as pd
import polars as pl

from mpcnode.client.frames import read_result, to_polars


def test_a_jobs_column_keeps_its_type_beside_the_users_of_the_same_name(tmp_path):
    (tmp_path / "matches.csv").write_text("match,kind,score,own_score,zip\n1,similar,0.95,7,01234\n")
    frame = {"score": pl.UInt8(), "zip": pl.String()}
    table = read_result(tmp_path / "matches.csv", frame, (int, str, float, ...))
    assert table.rows() == [(1, "similar", 0.95, 7, "01234")]
    assert table.dtypes == [pl.Int64, pl.String, pl.Float64, pl.UInt8, pl.String]


def test_a_folders_name_is_not_a_pattern(tmp_path):
    for name in ("run[1]", "run1"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "clean.csv").write_text(f"folder\n{name}\n")
    assert read_result(tmp_path / "run[1]" / "clean.csv", {}, (...,)).item() == "run[1]"


def test_times_at_an_offset_keep_their_moment():
    frame = to_polars(pd.DataFrame({"at": pd.to_datetime(["2024-01-31 10:00+05:30"])}))
    assert frame["at"][0].isoformat() == "2024-01-31T04:30:00+00:00"
