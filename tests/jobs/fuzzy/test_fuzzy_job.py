import math
import random
import string

import polars as pl
import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.fuzzy import JOB, FuzzyOptions, candidates, job, plan
from mpcnode.jobs.fuzzy.cosine import encode
from mpcnode.jobs.spec import Shape
from mpcnode.protocols import candidates as blocking_protocol
from tests.support import linkage
from tests.support.jobs import run_both
from tests.support.matches import matches, pairs


def table(side, rows, columns=("name", "born", "town")):
    labelled = [(f"{side}{place}", *row) for place, row in enumerate(rows)]
    return pl.DataFrame(labelled, dict.fromkeys(["rec_id", *columns], pl.String), orient="row")


def word(dice, letters=string.ascii_lowercase, length=7):
    return "".join(dice.choices(letters, k=length))


def people(seed, rows, peer_rows, equal, similar):
    """Row i is one person on both sides, for i below `equal + similar`. b's similar rows have a typo."""
    dice = random.Random(seed)
    towns = [word(dice) for _ in range(12)]
    a, b = (
        [
            (f"{word(dice)} {word(dice)}", word(dice, string.digits, 8), dice.choice(towns))
            for _ in range(count)
        ]
        for count in (rows, peer_rows)
    )
    for place, (name, born, town) in enumerate(a[: equal + similar]):
        at = dice.randrange(len(name))
        b[place] = a[place] if place < equal else (name[:at] + "é9" + name[at + 1 :], born, town)
    return table("a", a), table("b", b)


def with_awkward_rows(a, b):
    """Copies, near copies and rows that hold too little."""
    sparse = [("Smith", None, None), (None, None, None)]
    rival = (a["name"][12] + "x", *a.row(12)[2:])
    extra = [a.row(0)[1:], a.row(11)[1:], rival, *sparse], [b.row(1)[1:], b.row(13)[1:], *sparse]
    return pl.concat([a, table("x", extra[0])]), pl.concat([b, table("y", extra[1])])


@pytest.mark.parametrize(("rows", "blocking"), [((300, 420), "auto"), ((60, 45), "none"), ((70, 90), "keys")])
def test_the_protocol_equals_the_model(link, monkeypatch, rows, blocking):
    monkeypatch.setattr(blocking_protocol, "SHARD_ITEMS", 1 << 14)
    monkeypatch.setattr(candidates, "BITS_A_TASK", 1 << 20)
    if blocking == "keys":  # as for large tables, with one candidate a row
        for limit in ("_SMALL_ROWS", "_MIDDLING_ROWS", "_MANY_FIELDS"):
            monkeypatch.setattr(plan, limit, 0)
    a, b = with_awkward_rows(*people(1, *rows, equal=10, similar=15))
    sides = link(a, b, blocking=blocking)
    expected = linkage.link(a, b, blocking=blocking)
    assert pairs(sides) == {pair: (kind, pytest.approx(p, abs=0.05)) for pair, (kind, p) in expected.items()}
    assert [side.report["similar_matches"] for side in sides] == [15, 15]
    assert sum(sides[0].report["charts"][0]["values"]) == 15


@pytest.mark.parametrize("blocking", ["keys", "none"])
def test_a_low_threshold_shows_every_winning_proposal_but_none_for_an_unusable_row(link, blocking):
    a, b = with_awkward_rows(*people(2, 60, 60, equal=10, similar=10))
    found = pairs(
        link(a, b, blocking=blocking, threshold=0.01, engine="yao" if blocking == "keys" else "gmw")
    )
    assert found == linkage.link(a, b, blocking=blocking, threshold=0.01)
    assert not {"x3", "x4", "y2", "y3"} & {label for pair in found for label in pair}


@pytest.mark.parametrize(("to", "blocking"), [("a", "keys"), ("b", "none")])
def test_under_result_to_the_other_side_learns_nothing_of_the_matches(link, to, blocking):
    a, b = with_awkward_rows(*people(3, 50, 40, equal=10, similar=15))
    strangers = with_awkward_rows(*people(4, 50, 40, equal=0, similar=0))
    sides, other_sides = (link(*tables, result_to=to, blocking=blocking) for tables in ((a, b), strangers))
    index = "ab".index(to)
    found = dict(matches(sides[index]).select("rec_id", "kind").rows())
    assert found == {pair[index]: kind for pair, (kind, _) in linkage.link(a, b, blocking=blocking).items()}
    untold = sides[1 - index]
    assert not list(untold.out.iterdir())
    assert not {"matches", "exact_matches", "similar_matches", "charts"} & untold.report.keys()
    assert [side.traffic for side in sides] == [side.traffic for side in other_sides]


def test_traffic_depends_on_the_shape_alone(link):
    a, b = people(5, 300, 280, equal=20, similar=200)
    c, d = people(6, 300, 280, equal=3, similar=0)
    d = pl.concat([d[:20], d[20:].with_columns(name=pl.lit("same " * 50), born=None)], how="vertical_relaxed")
    first, second = link(a, b), link(c, d)
    assert [side.report["similar_matches"] for side in (first[0], second[0])] == [200, 0]
    assert [side.traffic for side in first] == [side.traffic for side in second]
    sent = sum(side.report["bytes_sent"] for side in first)
    assert (
        0.7
        < JOB.traffic(FuzzyOptions(), *(Shape(rows=len(t), columns=t.columns[1:]) for t in (a, b))) / sent
        < 1.4
    )


def test_shuffled_rows_give_the_same_pairs_and_a_higher_threshold_never_more(link):
    a, b = with_awkward_rows(*people(7, 280, 280, equal=10, similar=100))
    shuffled = [side.sample(fraction=1, shuffle=True, seed=1) for side in (a, b)]
    assert pairs(link(*shuffled)).keys() == linkage.link(a, b).keys()
    low, middle, high = (pairs(link(*shuffled, threshold=each)).items() for each in (0.5, 0.9, 1))
    assert low > middle > high


def test_too_little_in_common_is_no_match(link):
    columns = ("given", "surname", "born", "phone")
    a, b = (
        table(side, [(*name, None, None), (None, "Smith", None, None), (name[0], "Lee", "", "")], columns)
        for side, name in (("a", ("Ann", "Marsh")), ("b", ("Tobias", "Quill")))
    )
    sides = link(a, b)
    assert pairs(sides) == {}
    assert "1 row with fewer than two fields" in sides[0].report["notices"][0]


def test_any_script_and_any_spelling_of_dates_and_phones(link):
    columns = ("name", "born", "phone")
    rows = [
        (("王小明", "1990-01-31", "13800138000"), ("王晓明", "1990年1月31日", "138 0013 8000")),
        (("Иван Петров", "1985-07-03", "4951234567"), ("ИВАН ПЕТРОФ", "3 July 1985", "(495) 123-45-67")),
        (("José Müller", "1972-12-25", "+34 600.111.222"), ("Jose Muller ", "25/12/1972", "34600111222")),
    ]
    a, b = (table(side, [row[index] for row in rows], columns) for index, side in enumerate("ab"))
    sides = link(a, b)
    kinds = {pair: kind for pair, (kind, _) in pairs(sides).items()}
    assert kinds == {("a0", "b0"): "similar", ("a1", "b1"): "similar", ("a2", "b2"): "exact"}
    assert matches(sides[1])[:, 3:].sort("rec_id").equals(b)


def test_a_single_column(link):
    a = table("a", [("katherine.miller@example.com",), ("bob@example.com",), (None,), ("li",)], ["mail"])
    b = table("b", [("catherine.miller@example.com",), ("zoe@sample.org",), (None,), ("Li",)], ["mail"])
    assert pairs(link(a, b)).keys() == {("a0", "b0"), ("a3", "b3")}


@pytest.mark.parametrize(
    "options", [{}, {"blocking": "keys", "result_to": "a"}, {"method": "open-vectors"}], ids=str
)
@pytest.mark.parametrize("rows", [(0, 0), (0, 2), (1, 1)])
def test_empty_and_tiny_tables(link, rows, options):
    sides = link(*people(8, *rows, equal=0, similar=min(rows)), **options)
    assert len(matches(sides[0])) == min(rows)
    assert matches(sides[0]).columns == ["match", "kind", "score", "rec_id", "name", "born", "town"]


def test_three_rows_against_many(link):
    a, b = people(9, 3000, 3, equal=1, similar=1)
    assert pairs(link(a, b)).keys() == {("a0", "b0"), ("a1", "b1")}


def test_weights_override_the_measured_ones(link):
    a = table("a", [("Ada Lovelace", "18151210", "London"), ("Alan Turing", "19120623", "Wilmslow")])
    b = table("b", [("Ada Lovelace", "20045533", "Perth"), ("Grace Hopper", "19120623", "Wilmslow")])
    sides = link(a, b.rename({"name": "who"}), weights="Who=9,town=0", threshold=0.8)
    assert pairs(sides).keys() == {("a0", "b0")}
    assert sides[0].report["weights"] == {"name": 9, "born": 0.6, "town": 0}
    assert pairs(link(a, b, weights={"name": 0}, threshold=0.8)).keys() == {("a1", "b1")}
    with pytest.raises(InputError, match="no field"):
        link(a, b, weights="age=1")


def test_a_given_weight_is_not_measured(link, monkeypatch):
    opened, open_bits = [], encode.open_bits

    def count_and_open(party, shared, key):
        opened.append(shared.count)
        return open_bits(party, shared, key)

    monkeypatch.setattr(encode, "open_bits", count_and_open)
    a, b = people(14, 40, 40, equal=0, similar=20)
    for weights, measured in ("town=0", 2), ("name=0.005,born=0.004,town=0.001", 0):
        opened.clear()
        assert len(pairs(link(a, b, weights=weights, threshold=0.6, blocking="keys"))) == 20
        assert opened == [measured, measured]


def test_a_column_that_one_side_left_empty_has_no_weight(link):
    a, b = people(11, 10, 10, equal=4, similar=0)
    assert len(pairs(link(a, b.with_columns(born=None)))) == 4
    sides = link(a, b.with_columns(born=None), threshold=0.9)
    assert sides[0].report["weights"]["born"] == 0
    assert {score for _, score in pairs(sides).values()} <= {1, 0.998, 0.996} and len(pairs(sides)) == 4


def charset_cosine(first, second):
    def vector(text):
        letters = [letter in text for letter in string.ascii_lowercase]
        digits = [digit in text for digit in string.digits]
        return [sum(letters), *letters, sum(map(str.isdigit, text)), *digits, sum(digits)]

    x, y = vector(first), vector(second)
    return sum(p * q for p, q in zip(x, y, strict=True)) / math.hypot(*x) / math.hypot(*y)


def accounts(seed, count):
    dice = random.Random(seed)
    return [word(dice, "abcdefgh", 5) + word(dice, "0123", dice.randrange(4)) for _ in range(count)]


@pytest.mark.parametrize("assign", ["first", "best"])
def test_open_vectors_assigns_in_file_order(link, assign):
    left, right = accounts(1, 60), accounts(2, 50)
    free, expected = list(range(len(right))), {}
    for row, text in enumerate(left):
        cosines = {other: round(charset_cosine(text, right[other]), 9) for other in free}
        if close := [other for other in free if cosines[other] >= 0.95]:
            other = close[0] if assign == "first" else max(close, key=cosines.get)
            free.remove(other)
            expected[f"a{row}", f"b{other}"] = ("similar", pytest.approx(cosines[other], abs=1e-4))
    a, b = table("a", zip(left), ["account"]), table("b", zip(right), ["account"])
    sides = link(a, b, method="open-vectors", encoder="charset", threshold=0.95, assign=assign)
    assert len(expected) > 10 and pairs(sides) == expected
    assert "in the clear" in " ".join(sides[0].report["learned"])
    assert "b gives away the vectors" in " ".join(sides[1].report["learned"])


@pytest.mark.parametrize("to", [None, "b"])
def test_open_vectors_sends_the_rest_through_the_exact_pass(link, to):
    a, b = people(12, 30, 40, equal=10, similar=10)
    # Rarity is each side's own, so equal records fall just short of a cosine of 1.
    strict = matches(link(a, b, method="open-vectors", threshold=1, result_to=to)[1])
    assert set(strict["rec_id"]) == {f"b{row}" for row in range(10)} and "exact" in strict["kind"]
    auto = matches(link(a, b, method="open-vectors", result_to=to)[1])
    assert sorted(auto["rec_id"]) == sorted(f"b{row}" for row in range(20))


@pytest.mark.parametrize("blocking", ["keys", "none"])
def test_charset_in_private(link, blocking):
    a = table("a", zip(["listen42", "marigold1987", "qz", *accounts(3, 20)]), ["account"])
    b = table("b", zip(["silent24", "marygold1987", "uvwxy555", *accounts(4, 20)]), ["account"])
    found = pairs(link(a, b, encoder="charset", threshold=0.97, blocking=blocking))
    assert found == linkage.link(a, b, encoder="charset", threshold=0.97, blocking=blocking)
    assert found["a0", "b0"] == ("similar", 1)
    assert found["a1", "b1"][1] == pytest.approx(charset_cosine("marigold1987", "marygold1987"), abs=0.02)
    assert "a2" not in dict(found.keys())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"threshold": "80"}, "--threshold: give auto"),
        ({"threshold": "nan"}, "--threshold: give auto"),
        ({"weights": "name"}, "--weights: .*name.* needs a weight"),
        ({"weights": "name=-1"}, "needs a weight"),
        ({"encoder": "charset"}, "give a --threshold"),
        ({"encoder": "charset", "threshold": 0.9, "weights": "name=1"}, "leave out --weights"),
        ({"assign": "first"}, "only with --method open-vectors"),
        ({"fields": "none"}, "give a --key"),
        ({"id_as": "email"}, "columns of --key"),
        ({"key": "name", "method": "open-vectors"}, "only with --method private"),
        ({"review": 0.005}, "--review should be greater than or equal to 0.01"),
        ({"review": 0.05, "output": "ids"}, "leave out --review"),
        ({"review": 0.05, "threshold": 0.8}, "--threshold auto"),
        ({"result_to": "a", "output": "ids"}, "leave out --result-to"),
        ({"weights": "name=0,born=0,town=0"}, "leaves no field"),
        ({"fields": "name+age"}, "age"),
        ({"id": "nope"}, "rec_id"),
        ({"fields": "rec_id,name"}, "is the --id"),
        ({"id": "rec_id,name,born,town"}, "0 columns to compare"),
        ({"blocking": "none"}, "at most 8 pairs"),
    ],
)
def test_bad_options_name_their_mend(link, monkeypatch, options, complaint):
    monkeypatch.setattr(job, "MAX_PAIRS", 8)
    with pytest.raises(InputError, match=complaint):
        link(*people(13, 3, 3, equal=0, similar=0), **options)


def test_the_sample_is_linked(tmp_path):
    sample = JOB.sample()
    a, _ = run_both("fuzzy-intersect", *sample.tables, tmp_path, **sample.options)
    assert a.report["matches"] >= 385
    assert f"{a.report['matches']} are right" in sample.explain(a.out.parent)[1]
