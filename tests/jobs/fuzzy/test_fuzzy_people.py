"""Tables as users bring them: relatives, placeholders, other headings, repeated rows."""

from datetime import date

import polars as pl
import pytest

from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.node.policy.consent import check_allowed
from tests.support import linkage
from tests.support.matches import matches, pairs
from tests.support.population import Population, same


def relatives(people):
    def named(person, given):
        return person | {"first": given}

    def born_later(person):
        year, month, day = map(int, person["dob"].split("-"))
        return person | {"dob": date(year + 27, month % 12 + 1, day % 28 + 1).isoformat()}

    def unknown(person):
        return person | {"dob": "1900-01-01", "street": "UNKNOWN"}

    return {
        "twin": lambda person: (named(person, "Dorothy"), named(person, "Alice")),
        "junior": lambda person: (person, born_later(person)),
        "wife": lambda person: (named(person, "Edward"), born_later(named(person, "Monica"))),
        "blank": lambda person: (
            unknown(person),
            unknown(named(people.person(), "Keith") | {"last": person["last"]}),
        ),
        "nick": lambda person: (named(person, "William"), named(person, "Bill")),
    }


def test_relatives_are_listed_for_review_and_not_matched(link):
    people = Population(1)
    a, b = people.tables(**relatives(people))
    sides = link(a, b, review=0.05)
    assert pairs(sides).keys() == same(a["rec_id"], "s", "nick")

    left, right = (matches(side, "review") for side in sides)
    assert left[:, :8].equals(right[:, :8]) and left["pair"].is_unique().all()
    listed = set(zip(left["rec_id"], right["rec_id"], strict=True))
    assert listed >= same(a["rec_id"], "twin", "junior") and not listed & pairs(sides).keys()
    assert left["score"].cast(float).is_between(0.05, 0.5, "left").all()
    twins = left.filter(pl.col("rec_id").str.starts_with("twin"))
    assert set(twins["first_agreement"]) == {"different"} and set(twins["dob_agreement"]) == {"equal"}


@pytest.mark.parametrize("kind", ["twin", "junior", "wife", "blank"])
@pytest.mark.parametrize("headings", ["first last dob street city zip", "c1 c2 c3 c4 c5 c6"])
def test_no_relative_is_matched_whatever_the_headings(kind, headings):
    people = Population(2)
    a, b = people.tables(**{kind: relatives(people)[kind]})
    a.columns = b.columns = ["rec_id", *headings.split()]
    assert linkage.link(a, b).keys() == same(a["rec_id"], "s")


def test_a_personal_number_lifts_the_doubt():
    people = Population(3)
    a, b = people.tables(twin=relatives(people)["twin"])
    numbers = [
        pl.Series("ssn", [str(people.dice.randrange(10**8, 10**9)) for _ in range(len(a))]) for _ in "ab"
    ]
    numbers[1] = numbers[1].zip_with(a["rec_id"].str.contains("x|twin1"), numbers[0])
    found = linkage.link(a.with_columns(numbers[0]), b.with_columns(numbers[1]))
    assert found.keys() == same(a["rec_id"], "s", "twin") - same(a["rec_id"], "twin1")


def test_a_serving_node_must_allow_review():
    with pytest.raises(InputError, match=r'allow = \["review"\]'):
        check_allowed(FuzzyOptions(review=0.1), ["open-vectors"])
    check_allowed(FuzzyOptions(review=0.1), ["review"])


def test_swapped_names_and_dates_that_a_spreadsheet_saved_as_numbers(link):
    def swapped(person):
        return person, person | {"first": person["last"], "last": person["first"]}

    a, b = (table[:, :4] for table in Population(4).tables(swap=swapped))
    sides = link(a, b.with_columns(dob=pl.col("dob").str.to_date().cast(int) + 25569))
    assert pairs(sides).keys() == same(a["rec_id"], "s", "swap")
    assert "day numbers" in sides[1].report["notices"][0]


def test_fields_pair_by_name_wherever_they_stand(link):
    a, b = (table.rename({"city": "score", "street": "*"}) for table in Population(5).tables(20, 10))
    b = b[:, [2, 1, 6, 0, 3, 4, 5]].rename({"zip": "postcode", "first": "FIRST"})
    sides = link(a, b)
    assert pairs(sides).keys() == same(a["rec_id"], "s")
    assert matches(sides[1]).columns[3:] == ["last", "FIRST", "postcode", "rec_id", "dob", "*", "own_score"]
    assert sides[0].report["fields"]["zip"] == "postcode" and "'postcode'" in sides[0].report["notices"][0]


def test_fields_that_do_not_pair_up_are_refused_with_what_to_type(link):
    a, b = (table[:, :5] for table in Population(6).tables(20, 10))
    renamed = b.rename({"first": "given", "last": "family"})
    with pytest.raises(RefusedError, match=r"--fields dob,street,(first,last|given,family) here"):
        link(a, renamed)
    with pytest.raises(RefusedError, match="matching order"):
        link(a, renamed, fields="first,last,dob", peer_fields="dob,given,family")
    assert len(pairs(link(a, renamed, fields="first,last,dob", peer_fields="given,family,dob"))) == 20

    joined = b.select("rec_id", "dob", "street", name=pl.col("first") + " " + pl.col("last"))
    with pytest.raises(RefusedError, match=r"first\+last"):
        link(a, joined)
    assert pairs(link(a, joined, fields="first+last,dob,street", peer_fields="all")).keys() == same(
        a["rec_id"], "s"
    )


def test_every_admission_of_a_patient_is_linked(link):
    a, b = Population(7).tables(60, 40)
    admissions = pl.concat([a, a[:50], a[:35]]).with_columns(
        patient="rec_id", rec_id=pl.int_range(185).cast(str)
    )
    sides = link(admissions, b, fields="first,last,dob,street")
    expected = {
        (row, patient) for row, patient in admissions["rec_id", "patient"].rows() if patient[0] == "s"
    }
    assert pairs(sides).keys() == expected
    assert (sides[0].report["matches"], sides[0].report["matched_rows"]) == (60, 145)


def contacts(side, *rows):
    labelled = [(f"{side}{number}", *row) for number, row in enumerate(rows)]
    return pl.DataFrame(labelled, ["rec_id", "email", "phone", "name", "town"], orient="row")


def test_people_who_share_a_key_stay_apart_even_with_one_field_filled(link):
    others = [(f"{name}@example.com", None, name, "Hull") for name in ("cy", "dee")]
    a = contacts(
        "a", ("home@example.com", None, "Eve", None), ("home@example.com", None, "Flo", None), *others
    )
    b = contacts("b", ("home@example.com", None, "Hal Ortiz", "Truro"), others[0])
    assert pairs(link(a, b, fields="name,town", key="email")) == {("a2", "b1"): ("exact", 1)}


def test_keys_are_tried_in_order_before_the_fields(link):
    a = contacts(
        "a",
        ("ann@example.com", "202-555-0101", "Ann Marsh", "Leeds"),
        ("bob@example.com", "202-555-0102", "Robert Quill", "Derby"),  # b0 has this phone, but is taken
        (None, "202-555-0103", "Cy Young", "Hull"),
        ("NULL", None, "Dee Vance", "York"),
        ("home@example.com", None, "Eve Adler", "Bath"),
        ("home@example.com", None, "Flo Adler", "Bath"),
    )
    b = contacts(
        "b",
        ("ANN@example.com", "+1 202 555 0102", "A. Jones", "Ripon"),
        (None, "2025550101", "Ann Marsh", "Leeds"),
        (None, None, "Robert Quil", "Derby"),
        ("cy@example.com", "(202) 555-0103", "Denton True", "Ely"),
        ("NULL", None, "Gus Webb", "Wells"),
        ("home@example.com", None, "Hal Ortiz", "Truro"),
    )
    rules = {"key": ["email", "phone"], "id_as": "email=email,phone=phone:US"}
    by_keys = {("a0", "b0"): ("exact", 1), ("a2", "b3"): ("exact", 1)}
    sides = link(a, b, fields="name,town", **rules)
    assert pairs(sides) == by_keys | {("a1", "b2"): ("similar", pytest.approx(0.9, abs=0.1))}
    assert "'email' is not used for 2 rows" in sides[0].report["notices"][0]
    assert pairs(link(a, b, fields="none", **rules)) == by_keys | dict.fromkeys(
        [("a4", "b5"), ("a5", "b5")], ("exact", 1)
    )
    with pytest.raises(RefusedError, match="same rules"):
        link(a, b, key=["email", "phone"], peer_key="email,phone")
