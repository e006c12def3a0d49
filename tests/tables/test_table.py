import sys
import unicodedata
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpcnode.errors import InputError
from mpcnode.tables.reader import read_table
from mpcnode.tables.strings import normalise, utf8_buffers


def column(cells, separator=","):
    return f"id{separator}x\n" + "".join(f'r{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))


def test_ids_are_text(read):
    ids = ["007", "7", "7.5", "NB", "1e5", "1234567890123456788", "1234567890123456789"]
    table, keys = read("id\n" + "\n".join(ids)).distinct(["id"])
    assert keys.to_list() == table.cells["id"].to_list() == ids
    assert table.notices == []


def test_ids_are_trimmed_composed_and_folded_on_request(read):
    table = read("id\n e\u0301\u00a0\nÉ\nStraße\nSTRASSE\n")
    assert table.keys(["id"]).to_list() == ["é", "É", "Straße", "STRASSE"]
    assert table.keys(["id"], ignore_case=True).to_list() == ["é", "é", "strasse", "strasse"]


def test_case_folding_agrees_with_python_on_every_letter():
    letters = [c for c in map(chr, range(sys.maxunicode)) if c.casefold() != c or c.upper() != c]
    expected = [unicodedata.normalize("NFC", unicodedata.normalize("NFD", c).casefold()) for c in letters]
    assert normalise(pl.Series(letters), fold_case=True).to_list() == expected


def test_trimming_does_not_depend_on_the_other_cells():
    cells = [f"{chr(code)}a{chr(code)}" for code in range(128)]
    assert normalise(pl.Series(cells)).to_list() == normalise(pl.Series([*cells, "é"])).to_list()[:-1]


def test_key_parts_cannot_run_into_each_other(read):
    keys = read('x,y\n"a,b",c\na,"b,c"\nab,c\na,bc\n1:a,b\n1,:ab\n').keys(["x", "y"])
    assert keys.n_unique() == 6


def test_an_id_with_an_empty_part_is_skipped_and_counted(read):
    table, keys = read("x,y,z\n7,,a\n7, ,b\n,,c\n7,1,d\n").distinct(["x", "y"])
    assert keys.is_null().to_list() == [True, True, True, False]
    assert "a.csv: skipped 3 rows with an empty id, which never matches." in table.notices[0]


@pytest.mark.parametrize("rounded", ["1.23457E+15", "1,23457E+15", "1234567890123450000"])
def test_ids_that_a_spreadsheet_rounded_are_pointed_out(read, rounded):
    table = read(f"id;x\n12;a\n{rounded};b\n")
    table.keys(["id"])
    assert f"rounded 1 id, such as '{rounded}' in row 3" in table.notices[0]


def test_sixteen_digit_ids_that_all_end_in_zero_are_pointed_out(read):
    for last, notices in ("0", 1), ("7", 0):
        table = read(f"id\n4111111111111110\n550000555555555{last}\n")
        table.keys(["id"])
        assert len(table.notices) == notices


def test_duplicates(read):
    content = "id,v\nx,1\ny,2\n\n x,3\n"
    with pytest.raises(InputError, match="the id 'x' in both row 2 and row 5"):
        read(content).distinct(["id"])
    assert read(content).distinct(["id"], duplicates="first")[0].numbers("v").tolist() == [1, 2]
    table, keys = read(content).distinct(["id"], duplicates="last")
    assert (keys.to_list(), table.numbers("v").tolist(), table.row_number(1)) == (["y", "x"], [2, 3], 5)
    assert "left out 1 row" in table.notices[0]


def test_finding_columns(read):
    table = read(",Ne\u0301  Le,x,X,\x1b[2J\n0,1,2,3,4\n")
    assert table.find(["né_le", "X"]) == ["Né  Le", "X"]
    assert table.choose(None, besides=["x"]) == ["Né  Le", "X", "\x1b[2J"]
    with pytest.raises(InputError, match=r"no column 'id'. Its columns are .*'x', 'X', '\\x1b\[2J'"):
        table.find(["id"])
    with pytest.raises(InputError, match="could be any of 'x', 'X'"):
        table.find([" x"])
    with pytest.raises(InputError, match="twice"):
        table.find(["né le", "NÉ LE"])


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["-337.4791", "-0.0", "0", "1e+05", "1e18", "inf"], ",", [-337.4791, 0, 0, 1e5, 1e18, np.inf]),
        (["", "NA", "N/A", "NaN", "null", "?", " n/a ", "1"], ",", [np.nan] * 7 + [1]),
        ([" 1 ", "+2", ".5", "3.", "-Inf", "NULL"], ",", [1, 2, 0.5, 3, -np.inf, np.nan]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234", "1,234.5", "12,34,567"], ",", [1234, 1234.5, 1234567]),
        (["1,234", "0,5", "1,5E-3"], ";", [1.234, 0.5, 0.0015]),
        (["1.234", "1.234,5"], ";", [1234, 1234.5]),
        (["1.234", "0.5"], ";", [1.234, 0.5]),
        (["1.234", "1.234.567"], "\t", [1234, 1234567]),
        (["1 234,5", "1\u202f000", "2'000"], ";", [1234.5, 1000, 2000]),
        (["−1", "(2.5)", "3-", "１２"], ",", [-1, -2.5, -3, 12]),
        (["$1,200.50", "-$3", "($4)"], ",", [1200.5, -3, -4]),
        (["12,5 %", "3%"], ";", [0.125, 0.03]),
    ],
)
def test_numbers(read, cells, separator, values):
    np.testing.assert_array_equal(read(column(cells, separator)).numbers("x"), values)


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_a_number_that_reads_two_ways_needs_the_decimal_mark(read, cell, separator):
    content = column(["5", cell], separator)
    with pytest.raises(InputError, match=f"row 3, column 'x': '{cell}' can be read as .*--decimal"):
        read(content).numbers("x")
    values = [read(content, decimal=mark).numbers("x")[1] for mark in ("point", "comma")]
    assert values == ([1234, 1.234] if "," in cell else [1.234, 1234])


def test_other_columns_settle_the_decimal_mark(read):
    assert read("x;y\n1.234;0,5\n").numbers("x").tolist() == [1234]
    assert read("x;y\n1,234;0,5\n").numbers("x").tolist() == [1.234]
    assert read('x,y\n"1,234",0.5\n').numbers("x").tolist() == [1234]
    with pytest.raises(InputError, match="can be read as"):
        read('x,y\n1.234,"0,5"\n').numbers("x")


def test_two_decimal_marks_in_one_column(read):
    with pytest.raises(InputError, match="row 4, column 'x': '3,5' does not fit"):
        read(column(["1.5", "2.5", "3,5"])).numbers("x")


@pytest.mark.parametrize(
    "cells", [["1", "2", "oops", "4"], [1, 2, *["oops"] * 10, *[3] * 90], [0, 1, *["oops"] * 40, *range(30)]]
)
def test_stray_words_among_numbers_name_the_first_row(read, cells):
    with pytest.raises(InputError, match=r"a\.csv, row 4, column 'x': 'oops' is not a number"):
        read(column(cells)).numbers("x")


def test_categories_that_are_partly_numbers_are_text_with_a_notice(read):
    table = read(column(["2", "3", "4", "5more"] * 10))
    assert table.numbers("x") is None
    assert "read as text" in table.notices[0]
    assert read(column(["$1", "€2", "£3"])).numbers("x") is None


@given(
    st.lists(st.tuples(st.sampled_from([0, 2**53, -(2**63), 10**18, 10**30]), st.integers(-2, 2)), min_size=1)
)
def test_large_integers_order_and_compare_by_value(tmp_path_factory, terms):
    cells = [str(base + step) for base, step in terms] + ["1e18", "1e30", "0.5", "9007199254740993.0"]
    path = tmp_path_factory.mktemp("large") / "a.csv"
    path.write_text(column([*cells, "NA"]))
    table = read_table(path, "a.csv")
    exact = np.array([Fraction(cell) for cell in cells])
    keys, canonical = (
        table.ordered_numbers("x").sort_keys(),
        pl.Series.gather(*table.canonical("x")).to_numpy(),
    )
    assert np.isnan(keys[-1]) and canonical[-1] is None
    assert ((keys[:-1, None] < keys[:-1]) == (exact[:, None] < exact)).all()
    assert ((canonical[:-1, None] == canonical[:-1]) == (exact[:, None] == exact)).all()


def test_canonical_values_agree_between_differently_written_files(read):
    def canonical(cells, separator=","):
        return pl.Series.gather(*read(column(cells * 5, separator)).canonical("x")).to_list()[: len(cells)]

    assert canonical(["1", "-0.0", "2.50", "1e3", ""]) == canonical(["1,0", "0", "2,5", "1.000", "?"], ";")
    assert canonical(["Male", "male ", "NA", "", "1.0", "Groß"]) == ["male", "male", None, None, "1", "gross"]


def test_describe_shows_shapes_and_quotes_no_cell(read):
    assert read("id,x,t\n007,1,a\nAB-12,NA,\n,2,a\n").describe(["ID"]) == [
        "a.csv: 3 rows",
        "id 'id': 3 to 5 characters; digits in all, upper-case letters in 1, punctuation in 1, "
        "a leading zero in 1; 1 empty, 0 repeated",
        "column 'x': numbers, 2 distinct values, 1 missing",
        "column 't': text, 1 distinct value, 1 missing",
    ]


@given(st.lists(st.none() | st.text()))
def test_utf8_buffers(cells):
    data, offsets = utf8_buffers(pl.Series(cells, dtype=pl.String))
    assert [data[offsets[i] : offsets[i + 1]].tobytes().decode() for i in range(len(cells))] == [
        c or "" for c in cells
    ]
