import hashlib
from decimal import Decimal

import polars as pl
import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.psi import PsiOptions
from mpcnode.tables.reader import read_table
from tests.support.jobs import run_both


def digest(text, name="sha256"):
    return hashlib.new(name, text.encode()).hexdigest()


@pytest.fixture
def keys(read):
    def keys(cells, id_as=()):
        table = read(pl.DataFrame({"id": cells, "x": 1}).write_csv())
        found = table.keys(["id"], id_as=PsiOptions.parse({"id": "id", "id_as": id_as}).id_as)
        return found.to_list(), table.notices

    return keys


def test_placeholders_are_empty_and_counted(keys):
    words = ["NULL", " nan", "None", "n/a", r"\N", "NA", "\u200b", digest("", "md5").upper()]
    found, (notice,) = keys([*words, digest("", "sha1"), digest(""), "nana", "N"], "sha256")
    assert found == [None] * 10 + [digest("nana"), digest("N")]
    assert "10 rows with an empty id" in notice


def test_na_is_a_value_in_a_composite_key(read):
    assert read("n,land\n1,NA\n2,null\n").keys(["n", "land"]).is_null().to_list() == [False, True]


def test_invisible_and_compatible_characters_and_a_point_with_zeros(keys):
    cells = [
        "A\u200b1",
        "\u202aA1\u202c ",
        "Ａ１",
        "A\u00ad1",
        "e\u200d\u0301",
        "07.00",
        "7.10",
        "v1.0",
        "70",
    ]
    assert keys(cells)[0] == ["A1"] * 4 + ["é", "07", "7.10", "v1.0", "70"]


def test_parquet_decimals_are_the_clean_ids(tmp_path):
    ids = pl.Series("id", [Decimal(0), Decimal(10**20 + 1)], pl.Decimal(38, 10))
    ids.to_frame().write_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", "a").keys(["id"]).to_list() == ["0", str(10**20 + 1)]


@pytest.mark.parametrize(
    ("kind", "cell", "expected"),
    [
        ("email", "Ada.Quill+x@Example.com", "ada.quill+x@example.com"),
        ("email", "Z.q.0+shop@GoogleMail.com", "zq0@gmail.com"),
        ("email", "z.q+shop@hotmail.co.uk", "z.q@hotmail.co.uk"),
        ("phone:us", "(202) 555-0143", "+12025550143"),
        ("phone:US", "+44 (0)20 7946 0011", "+442079460011"),
        ("phone:GB", "020 7946 0011", "+442079460011"),
        ("number", "00700.0", "700"),
        ("number", "000", "0"),
        ("ID=email,sha256", "Ada@x.org", digest("ada@x.org")),
        ({"id": ["sha256"]}, digest("a").upper(), digest("a")),
        ("none", "007", "007"),
    ],
)
def test_id_as(keys, kind, cell, expected):
    assert keys([cell], kind) == ([expected], [])


@pytest.mark.parametrize("kind", ["email", "phone:US", "number"])
def test_an_id_of_another_kind_stays_and_is_counted(keys, kind):
    found, notices = keys(["X-1", None], kind)
    assert found == ["X-1", None] and f"--id-as {kind} does not fit 1 id" in notices[1]


@pytest.mark.parametrize(
    ("id_as", "message"),
    [("mail", "no kind of id"), ("phone", "phone:US"), ("phone:UK", "phone:GB"), ("x=email", "names 'x'")],
)
def test_a_wrong_id_as_is_refused(keys, id_as, message):
    with pytest.raises(InputError, match=message):
        keys(["1"], id_as)


def test_each_part_of_a_key_has_its_kind_and_results_keep_the_typed_ids(tmp_path):
    a = pl.DataFrame({"mail": ["A.b@gmail.com", "c@x.org"], "tel": ["202-555-0177", "202-555-0143"]})
    b = pl.DataFrame({"mail": ["ab@gmail.com", "c@x.org"], "tel": ["+12025550177", "+12025550100"]})
    first, _ = run_both("psi", a, b, tmp_path, id="mail,tel", id_as="mail=email,tel=phone:US")
    assert pl.read_csv(first.out / "intersection.csv").rows() == a.head(1).rows()
