"""Quality by the plaintext model, which the protocol is held to elsewhere."""

import polars as pl
import pytest

from benchmarks.linkage_quality import thin
from tests.support import linkage
from tests.support.jobs import SHARED_DATA, needs_shared_data
from tests.support.population import Population, same


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def public_set(name):
    return [
        pl.read_csv(SHARED_DATA / "linkage" / name / f"{file}.csv", infer_schema=False)
        for file in ("a", "b", "truth")
    ]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("febrl4", 0.998),
        ("dblp-acm", 0.98),
        ("splink-historical", 0.85),
        ("restaurants", 0.97),
        ("abt-buy", 0.7),
    ],
)
def test_public_sets(name, least):
    a, b, truth = public_set(name)
    assert f1(linkage.link(a, b).keys(), set(truth.rows())) >= least


@needs_shared_data
@pytest.mark.parametrize("name", ["febrl4", "splink-historical"])
def test_people_with_few_or_none_in_common(name):
    a, b, truth = thin(*public_set(name), "rec_id", 0.1)
    found = linkage.link(a, b).keys()
    assert len(found & set(truth.rows())) >= 0.97 * len(found) > 0.4 * len(truth)
    a, b, _ = thin(*public_set(name), "rec_id", 0)
    assert len(linkage.link(a, b)) <= len(a) / 1000


def test_households_that_are_split_between_the_tables_are_not_matched():
    people = Population(1)
    homes = [people.person() for _ in range(1500)]
    members = [
        people.person() | {field: home[field] for field in ("last", "street", "city", "zip")}
        for home in homes * 3
    ]
    people.dice.shuffle(members)
    a, b = (
        pl.DataFrame(half).with_columns(pl.col("dob").str.head(4), rec_id=pl.int_range(len(half)))
        for half in (members[::2], list(map(people.mistyped, members[1::2])))
    )
    assert len(linkage.link(a, b)) <= len(a) / 1000


def test_equal_records_that_could_be_namesakes_match_only_where_many_rows_do():
    people = Population(4)
    rows = [
        (people.person()["first"], people.word(2), people.dice.choice(people.towns)[0]) for _ in range(8000)
    ]
    table = pl.DataFrame(rows, ["first", "last", "city"], orient="row").with_row_index("rec_id")
    assert table[:4000].join(table[4000:], ["first", "last", "city"]).height > 30
    assert len(linkage.link(table[:4000], table[4000:])) <= 4
    assert sum(kind == "exact" for kind, _ in linkage.link(table[:4000], table[1000:5000]).values()) >= 3000


def test_firms_whose_legal_form_one_side_leaves_out():
    people, trades = Population(5), ["Foods", "Motors", "Dental", "Media", "Holdings"]
    firms = [(f"{people.word(3)} {people.dice.choice(trades)}", people.person()["city"]) for _ in range(900)]
    table = pl.DataFrame(firms, ["company", "city"], orient="row").unique("company", maintain_order=True)
    table = table.with_columns(rec_id=pl.format("s{}", pl.int_range(pl.len())))
    a, b = table[:600].with_columns(pl.col("company") + " G.m.b.H. & Co. KG"), table[300:]
    assert f1(linkage.link(a, b).keys(), same(a["rec_id"][300:], "s")) > 0.97


def test_long_text_in_other_words():
    people = Population(2)
    dice, words = people.dice, [people.word(2) for _ in range(150)]
    rows = []
    for number in range(600):
        maker, kind = dice.choice(words[:12]), dice.sample(words[12:], 7)
        series, model = people.word(1).upper(), f"{dice.choice('ABCXZ')}{dice.randrange(100, 9999)}"
        rows.append(
            (
                f"s{number}",
                " ".join([maker, *kind[:5], "-", series + model]),
                " ".join([maker, f"{series}-{model}", *dice.sample(kind, 4)]),
                *(" ".join(dice.sample(words, 20)) for _ in "ab"),
            )
        )
    table = pl.DataFrame(rows, orient="row")
    a, b = (table[part, [0, 1 + side, 3 + side]] for side, part in enumerate((slice(500), slice(100, None))))
    a.columns = b.columns = ["rec_id", "name", "description"]
    assert f1(linkage.link(a, b).keys(), same(a["rec_id"][100:], "s")) > 0.9


@pytest.mark.parametrize("first_letter", ["а", "ა", "ا", "一"], ids=["Cyrillic", "Georgian", "Arabic", "Han"])
def test_other_scripts(first_letter):
    letters = {chr(ord("a") + place): chr(ord(first_letter) + place) for place in range(26)}
    a, b = (
        table.with_columns(pl.exclude("rec_id").str.to_lowercase().str.replace_many(letters))
        for table in Population(3).tables()
    )
    assert linkage.link(a, b).keys() == same(a["rec_id"], "s")
