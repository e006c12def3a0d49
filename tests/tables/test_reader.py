"""Parquet, xlsx, and damage to files of any kind."""

import gzip
import io
import random
import re
import zipfile
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from mpcnode.errors import InputError
from mpcnode.tables.reader import read_batches


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file) if isinstance(frame, pl.DataFrame) else frame.to_parquet(file)
    return file.getvalue()


def workbook(*sheets, corner=(0, 0), far_cell=None, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd", **options}) as book:
        book.set_properties({"created": datetime(2024, 1, 1)})
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, cells in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], cells)
            if far_cell:
                sheet.write(*far_cell, "x")
    return file.getvalue()


def arrow_parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def edited(book, pattern, replacement):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for part in old.namelist():
            new.writestr(part, re.sub(pattern, replacement, old.read(part)))
    return file.getvalue()


def repeated_plain_strings():
    """64 GB of text in a few kilobytes, with nothing to tell a reader that it is categorical."""
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 10**6), ["x" * 2**16])
    return arrow_parquet({"id": cells}, store_schema=False, write_statistics=False)


def test_parquet_values_read_as_in_a_csv(read):
    frame = pl.DataFrame(
        {
            "id": [1234567890123456789, 7],
            "float id": [123456789012.0, float("nan")],
            "single": pl.Series([0.1, 2], dtype=pl.Float32),
            "price": [Decimal("1.234"), None],
            "day": [date(2024, 1, 31), None],
            "time": [datetime(2024, 1, 31), datetime(2024, 1, 31, 8, 30)],
            "kind": pl.Series(["a", "b"], dtype=pl.Categorical),
        }
    )
    table = read(parquet(frame))
    assert table.cells.rows() == [
        ("1234567890123456789", "123456789012", "0.1", "1.234", "2024-01-31", "2024-01-31", "a"),
        ("7", "NaN", "2", None, None, "2024-01-31 08:30:00", "b"),
    ]
    assert table.keys(["float id"]).to_list() == ["123456789012", None]
    assert table.numbers("single").tolist() == [0.1, 2]
    assert table.numbers("price")[0] == 1.234
    assert pl.Series.gather(*table.canonical("id")).to_list() == ["1234567890123456789", "7"]


@pytest.mark.parametrize(
    ("cells", "options", "text"),
    [
        (pa.array([UUID(int=2**127 + 10).bytes], pa.uuid()), {}, "80000000-0000-0000-0000-00000000000a"),
        (pa.array([Decimal("7.50")], pa.decimal256(50, 2)), {}, "7.50"),
        (pa.array([1.5]).cast(pa.float16()), {}, "1.5"),
        ([time(8, 30, 0, 250_000)], {}, "08:30:00.250"),
        ([datetime(2024, 1, 31, 8, tzinfo=UTC)], {}, "2024-01-31 08:00:00+00:00"),
        (pa.array([0], pa.timestamp("ms", "+05:30")), {}, "1970-01-01 00:00:00+00:00"),
        ([datetime(9999, 12, 31)], {"flavor": "spark", "store_schema": False}, "9999-12-31"),
        (["a"], {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}, "a"),
        (["a"], {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}, "a"),
    ],
)
def test_parquet_from_other_programs(read, cells, options, text):
    assert read(arrow_parquet({"id": cells}, **options)).cells.rows() == [(text,)]


def test_a_parquet_column_without_a_name(read):
    assert read(arrow_parquet({"": [1], "id": ["a"]})).cells.to_dicts() == [{"column 1": "1", "id": "a"}]


def test_a_dotted_parquet_name_is_no_path(read):
    content = arrow_parquet({"a": [{"b": 1}], "a.b": [2]})
    assert read(content, only=["a.b"]).cells.rows() == [("2",)]


@pytest.mark.parametrize(
    "content",
    [
        arrow_parquet({"x": pa.array([1.234, 2], pa.float32()), "y": ["1.234", "2,5"]}),
        arrow_parquet({"x": [Decimal("1.234"), Decimal("2.000")], "y": ["1.234", "2,5"]}),
        workbook([["x", "y"], [1.234, "1.234"], [2, "2,5"]]),
    ],
    ids=["float32", "decimal", "xlsx"],
)
@pytest.mark.parametrize("decimal", [None, "comma"])
def test_the_decimal_mark_leaves_stored_numbers_alone(read, content, decimal):
    table = read(content, decimal=decimal)
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == ([1.234, 2], [1234, 2.5])


@pytest.mark.parametrize(("text", "decimal"), [("2,5", None), ("2,500", "comma")])
def test_a_decimal_comma_among_stored_fractions_is_refused(read, text, decimal):
    with pytest.raises(InputError, match=f"row 3, column 'x': '{text}' does not fit"):
        read(workbook([["x"], [1.234], [text]]), decimal=decimal).numbers("x")


def test_parquet_text_keeps_its_nulls_across_row_groups(read):
    frame, file = pl.DataFrame({"id": ["a", None, "", "b", None, None]}), io.BytesIO()
    frame.write_parquet(file, row_group_size=2)
    assert read(file.getvalue()).cells.equals(frame)


def test_a_pandas_index_is_no_feature(read):
    frame = pd.DataFrame({"id": ["a", "b", "c"], "x": [1, 2, 3]}, index=[5, 1, 9])
    assert read(parquet(frame)).choose(None) == ["id", "x"]


def test_nested_parquet_values_are_refused_only_if_wanted(read):
    content = parquet(pl.DataFrame({"id": [1], "tags": [[1, 2]]}))
    with pytest.raises(InputError, match=r"column 'tags' holds .*list.* values"):
        read(content)
    assert read(content, only=["id"]).rows == 1


@pytest.mark.parametrize("rows", [0, 250])
def test_parquet_in_batches(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("mpcnode.tables.parquet.BATCH_CELLS", 100)
    pl.DataFrame({"id": range(rows)}).write_parquet(tmp_path / "a")
    batches = list(read_batches(tmp_path / "a", "a"))
    assert max(batch.rows for batch in batches) == min(rows, 100)
    assert [key for batch in batches for key in batch.keys(["id"])] == list(map(str, range(rows)))
    assert [row for batch in batches for row in batch.row_numbers] == list(range(1, rows + 1))


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_and_dates_in_both_calendars_of_workbooks(read, date_1904):
    rows = [["at", "day"], [time(12, 30), date(2024, 1, 31)], [time(0), datetime(2024, 1, 31, 8)]]
    table = read(workbook(rows, date_1904=date_1904))
    assert table.cells.rows() == [("12:30:00", "2024-01-31"), ("00:00:00", "2024-01-31 08:00:00")]


def test_xlsx_values_read_as_in_a_csv(read):
    rows = [
        ["Customers"],
        [],
        ["id", "x", 2024],
        [123456789012345, 1.5e-12, date(2024, 1, 31)],
        [],
        ["007", 1.234, "NA"],
        ["NA", 1234.5678901234, True],
    ]
    table = read(workbook(rows, corner=(1, 2)))
    assert table.keys(["id"]).to_list() == ["123456789012345", "007", None]
    assert table.numbers("x").tolist() == [1.5e-12, 1.234, 1234.5678901234]
    assert table.cells["2024"].to_list() == ["2024-01-31", "NA", "true"]
    assert table.row_numbers.tolist() == [5, 7, 8]


def test_no_digits_are_made_up_for_a_long_id_stored_as_a_number(read):
    table = read(workbook([["id"], [1.23456789012345e18], [9.10000000000001e15]]))
    assert table.keys(["id"]).to_list() == ["1.23456789012345e+18", "9100000000000010"]
    assert "a spreadsheet seems to have rounded" in table.notices[0]


def test_a_sheet_loses_its_totals(read):
    assert read(workbook([["id", "x"], ["a", 0.1], ["b", 0.2], ["Total", 0.1 + 0.2]])).rows == 2


def test_cells_need_not_name_their_place(read):
    content = edited(workbook([["id", "x"], ["a", 1]]), rb' r="[A-Z]*[0-9]+"', b"")
    assert read(content).cells.rows() == [("a", "1")]


def test_the_sheet_with_the_table_is_read(read):
    content = workbook([], [["Exported today"]], [["a", "b"], [1, 2]], [["id", "b"], [3, 4]])
    assert read(content).columns == ["a", "b"]
    table = read(content, expect=["id"])
    assert table.cells.rows() == [("3", "4")]
    assert "read only 'Sheet4'" in table.notices[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: workbook([]), "is empty"),
        (lambda: workbook([["id"]], far_cell=(1_000_000, 4000)), "spans more than 67,108,864 cells"),
        (lambda: workbook([["id"]], far_cell=(1, 16_000)), "16,001 columns"),
        (lambda: workbook([["id"]], far_cell=(1_000_000, 60)), "reaches to row 1,000,001 and column 61"),
        (lambda: workbook(*[[["id"]]] * 3, far_cell=(100_000, 60)), "mostly empty"),
        (
            lambda: edited(workbook([[1] * 200], far_cell=(100_000, 0)), rb' r="[A-Z]+[0-9]+"', b""),
            "mostly empty",
        ),
        (lambda: parquet(pl.select(id=pl.repeat(1, 80_000_000, dtype=pl.Int8))), "unpacks to more than"),
        (lambda: arrow_parquet({"id": pa.array([2**31 - 1], pa.date32())}), "a date that no calendar has"),
        (lambda: workbook([["x" * 32_000]] * 5000), "unpacks to more than"),
        (lambda: edited(workbook([["id"], [7]]), b"><v>7<", b' t="e"><v>#ERROR!<'), "such as #ERROR!"),
        (lambda: workbook([["id"]])[:-30], "no readable xlsx workbook"),
        (
            lambda: parquet(pl.select(id=pl.repeat("x" * 2**16, 3000).cast(pl.Categorical))),
            "unpacks to more than",
        ),
        (repeated_plain_strings, "unpacks to more than"),
        (lambda: parquet(pl.DataFrame({"id": ["a", "x" * (2**20 + 1)]})), "row 2: a cell is longer"),
        (lambda: parquet(pl.DataFrame({"id": [1]}))[:-5], "damaged or incomplete Parquet"),
    ],
)
def test_refusals(read, make, message):
    with pytest.raises(InputError, match=message):
        read(make())


def damaged(content, seed, alphabet):
    chance, content = random.Random(seed), bytearray(content)
    for _ in range(chance.randint(1, 4)):
        place = chance.randrange(len(content))
        content[place : place + chance.choice([0, 1, 1, 1, 1, 3])] = [chance.choice(alphabet)]
    return bytes(content)


TEXT = b'id,x,t\n1,2.5,"a,b"\n2,"1,000",c\r\n3,,"d ""e"""\n'


@pytest.mark.parametrize(
    ("content", "alphabet"),
    [
        (TEXT, b'",;\t\r\n .1e-\xff\0'),
        (gzip.compress(TEXT, mtime=0), range(256)),
        (parquet(pl.read_csv(TEXT)), range(256)),
        (workbook([["id", "x"], [1, 2.5]]), range(256)),
    ],
    ids=["csv", "gzip", "parquet", "xlsx"],
)
def test_damage_gives_a_table_or_a_clean_error(read, content, alphabet):
    assert read(content).rows
    for seed in range(120):
        with suppress(InputError):
            table = read(damaged(content, seed, alphabet))
            table.describe(table.columns[:1])
            assert all(
                len(pl.Series.gather(*table.canonical(column))) == table.rows for column in table.columns
            )


def test_sorted_columns_that_pack_to_almost_nothing_are_read(read):
    columns = {f"x{number}": pl.int_range(1_000_000) // 250_000 for number in range(10)}
    assert read(parquet(pl.select(**columns))).rows == 1_000_000
