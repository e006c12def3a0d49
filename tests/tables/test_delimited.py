import csv
import gzip
import io
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpcnode.errors import InputError
from mpcnode.tables import delimited
from mpcnode.tables.bounds import MAX_CELL_BYTES
from mpcnode.tables.reader import read_batches, read_table

CLEAN = "id,city,amount\n007,Köln,1234.5\nA2,São Paulo,-2.25\nNA,Nice,3\n"
FORMS = {
    "clean": CLEAN,
    "quoted header": CLEAN.replace("id,city,amount", '"id","city","amount"'),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces around quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "spaces around cells": CLEAN.replace(",", " , "),
    "bom": "\ufeff" + CLEAN,
    "bom before a quote": "\ufeff" + CLEAN.replace("id", '"id"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n"),
    "rows of separators": ",,\n" + CLEAN.replace("A2", ', ,\n"","",""\n,,,,,\nA2'),
    "title": "Customers\n\n" + CLEAN,
    "padded title": "Customers,,\nMarch,2024,\n,,\n" + CLEAN,
    "title with a comma": "Customers, March\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("\n", ",\n").replace("amount,", "amount"),
    "trailing separator in header": CLEAN.replace("amount", "amount,"),
    "index column": "," + CLEAN.replace("\n", "\n1,", 3),
    "upper-case names": CLEAN.replace("id,city,amount", "ID,City,AMOUNT"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "header again": CLEAN.replace("A2", "id,city,amount\nA2"),
    "totals": CLEAN + "Total,,1235.25\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


def assert_clean(table):
    assert table.keys(["id"]).to_list() == ["007", "A2", None]
    city, amount = table.choose(["all"], besides=table.find(["id"]))
    assert table.text(city).to_list() == ["Köln", "São Paulo", "Nice"]
    assert table.numbers(city) is None
    assert table.numbers(amount).tolist() == [1234.5, -2.25, 3]


@pytest.mark.parametrize("expect", [(), ("id",)])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(read, form, expect):
    assert_clean(read(FORMS[form], expect=expect))


@pytest.mark.parametrize("encoding", ["cp1252", "gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(InputError, match=r"a\.csv, row [12], .*--encoding"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding))


def test_gbk(read):
    content = "编号,城市\n1,北京\n".encode("gbk")
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, "gbk").cells.to_dicts() == [{"编号": "1", "城市": "北京"}]


@pytest.mark.parametrize("encoding", ["klingon", "zlib", "utf-16", "ascii", "a\0"])
def test_a_wrong_encoding_is_refused(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN, encoding)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.csv is empty"),
        ("\ufeff\n \n,,\n", "a.csv is empty"),
        ("id,x,y\n1,2,3\n\n4,5\n", "row 4, has 2 cells where the header has 3"),
        ("id,x\n1,2\n3,4,5\n6,7\n", "row 3, has 3 cells where the header has 2"),
        ("id,x\n1,Smith, J\n", "row 2, has 3 cells where the header has 2"),
        ("id,x,id\n1,2,3\n", "row 1: 2 columns are named 'id'"),
        ('id,x\n1,2\n3,"open\n4,5\n', "row 3: the quotation mark .* is not closed"),
        ("id,x,\n" + "1,2,\n" * 300 + "1,2,3\n", "row 302, has a cell in column 3, which has no name"),
        (b"id,x\r1,a\r2,\x8a\r", "row 3, is not UTF-8"),
        ("id,x\n1,a\0\n", "row 2, has a zero byte"),
        ("id,x\n1," + "a" * (MAX_CELL_BYTES + 1), "row 2: a cell is longer than the limit"),
        (",".join(f"c{n}" for n in range(5000)), "5,000 columns, and the limit is 4,096"),
        ("id," + "n" * 2000, "longer than the limit of 1,024"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete gzip"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "xls workbook"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_bad_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"b\.csv cannot be read"):
        read_table(tmp_path / "b.csv", "b.csv")


def test_a_gzip_bomb_is_refused(read, monkeypatch):
    monkeypatch.setattr("mpcnode.tables.bounds.FREE_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than 200 times"):
        read(gzip.compress(b"id\n") + gzip.compress(b"x" * 999 + b"\n" * 2**22) * 250)


def test_a_header_alone_is_an_empty_table(read):
    table = read("id,x")
    assert (table.rows, table.columns) == (0, ["id", "x"])
    assert (
        len(table.distinct(["id"])[1])
        == len(table.numbers("x"))
        == len(pl.Series.gather(*table.canonical("x")))
        == 0
    )


def test_a_quotation_mark_inside_a_cell_is_text(read):
    table = read('id\tx\n1\t5" disk\n2\t"Big" Joe\n3\t"a\tb"\n4\tsay "hi"\n')
    assert table.cells["x"].to_list() == ['5" disk', '"Big" Joe', "a\tb", 'say "hi"']


def test_the_named_columns_settle_header_and_separator(read):
    assert read("Export\nid\nauth|1\nauth|2\n", expect=["id"]).keys(["id"]).to_list() == ["auth|1", "auth|2"]
    assert read("a, b\nc, d\nid;x\n1;2,5\n", expect=["id"]).numbers("x").tolist() == [2.5]


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("Customers\n\nid,x\n1,2\n", "took row 3 as the header"),
        ("1,2\n3,4\n", "column names are all numbers"),
        ('id,x\n1,a\n2,"\n3,"\n', "row 3: the quoted cell '\\n3,' runs over lines that look like rows"),
    ],
)
def test_a_doubtful_layout_is_pointed_out(read, content, notice):
    assert notice in read(content).notices[0]


def test_a_note_beside_the_table_makes_no_header(read):
    table = read("name,city,,\nAnn,Nice,,\nBo,Rome,,check this\nCy,Oslo,,\n")
    assert (table.choose(None), table.rows) == (["name", "city"], 3)


def test_only_the_wanted_columns_are_loaded(read):
    table = read("x,ID,y\n1,a,2\n,,\n3,,4\n", only=["id"])
    assert table.cells.to_dict(as_series=False) == {"ID": ["a", None]}
    with pytest.raises(InputError, match="Its columns are 'x', 'ID', 'y'"):
        read("x,ID,y\n", only=["key"])


@settings(max_examples=60)
@given(
    rows=st.lists(st.lists(st.text('ab1é ,;\t"\r\n#', max_size=6), min_size=2, max_size=2), max_size=12),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_batches_hold_the_cells_that_were_written(tmp_path_factory, rows, separator, quoting):
    rows = [[f"r{number}", *cells] for number, cells in enumerate(rows)]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["id", "x", "y"], *rows])
    path = tmp_path_factory.mktemp("csv") / "a"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARS", 20)
        batches = list(read_batches(path, "a", expect=["id"]))
    assert pl.concat(batch.cells for batch in batches).fill_null("").rows() == list(map(tuple, rows))
    assert [row for batch in batches for row in batch.row_numbers] == list(range(2, len(rows) + 2))


@pytest.mark.parametrize("cell", [r'"say \"hi\""', r'"5\" disk"', r'"5\""', r'"a\",\"b"', r'"a, \"b\""'])
def test_backslashes_before_quotation_marks_are_named(read, cell):
    with pytest.raises(InputError, match=r"row 2: .*backslash"):
        read(f"id,x\n1,{cell}\n2,{cell}\n")


def test_a_quoted_cell_may_end_in_a_backslash(read):
    assert read('id,x\n1,"C:\\"\n2,5" disk\n').text("x").to_list() == ["C:\\", '5" disk']
