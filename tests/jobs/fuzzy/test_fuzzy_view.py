"""What the private method really opens to each side, which the results alone would not show."""

import numpy as np
import polars as pl
import pytest

from mpcnode.compute import opening
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.fuzzy.cosine import exact, open_vectors
from mpcnode.protocols.psi import Matches
from tests.support import linkage
from tests.support.matches import linked, matches
from tests.support.parties import run_parties
from tests.support.population import Population, same

NOISE = {"pointers", "destinations", "masked values"}


@pytest.fixture
def opened(monkeypatch):
    """For each party, the key and the rows of bits of everything that it is shown."""
    seen, peer_shares = ([], []), opening._peer_shares

    def watch(party, mine, key, to):
        if (theirs := peer_shares(party, mine, key, to)) is not None:
            seen[party.index].append((key, Bits(0, mine.wires ^ theirs.wires, mine.count).to_matrix()))
        return theirs

    monkeypatch.setattr(opening, "_peer_shares", watch)
    return seen


def with_rivals(table):
    """Ten rows get a near copy, which proposes the same row of the peer's."""
    rivals = table[:10].with_columns(rec_id="r" + pl.col("rec_id"), last=pl.col("last") + "y")
    return pl.concat([table, rivals])


@pytest.mark.parametrize("options", [{"blocking": "keys"}, {"threshold": 0.6, "result_to": "b"}], ids=str)
def test_only_the_winning_pairs_are_opened_and_in_a_random_order(link, opened, options):
    a, b = Population(1).tables(30, 20)
    tables = (with_rivals(a), b) if "blocking" in options else (with_rivals(a[:35]), b)
    sides = link(*tables, **options)
    for side, seen in zip(sides, opened, strict=True):
        shown = [rows for key, rows in seen if key not in {*NOISE, "weights"}]
        assert len(shown) == ("matches" in side.report)
        for rows in shown:
            assert rows.any(axis=1).sum() == side.report["matches"] == 30
            entities = rows[rows.any(axis=1), 1:7] @ 2 ** np.arange(6)
            assert entities.tolist() != sorted(entities)
    assert ("weights" in dict(opened[0])) == ("threshold" in options)


def test_link_ids_show_nothing_of_the_overlap(link, opened):
    views = []
    for common in (0, 120):
        a, b = Population(2).tables(common, 120 - common)
        a = pl.concat([with_rivals(a), a[:5]])
        a, b = (table.with_columns(mail=pl.col("last") + pl.col("dob")) for table in (a, b))
        sides = link(a, b, output="ids", key="mail", fields="first,last,dob,street,city")
        assert {(left.lstrip("r"), right) for left, right in linked(sides)} == same(a["rec_id"], "s")
        for side, table, entities in zip(sides, (a, b), (130, 120), strict=True):
            result = matches(side, "linked")
            assert result.drop("link").equals(table) and result["link"].n_unique() == entities
            assert [file.name for file in side.out.iterdir()] == ["linked.csv"]
            links = np.frombuffer(bytes.fromhex("".join(result["link"].unique())), np.uint8)
            assert np.unpackbits(links).mean() == pytest.approx(0.5, abs=0.03)
        reports = [{k: v for k, v in side.report.items() if k not in ("run_id", "stages")} for side in sides]
        shapes = [[(key, rows.shape) for key, rows in seen] for seen in opened]
        views.append((reports, shapes, [side.traffic for side in sides]))
        assert {key for seen in opened for key, _ in seen} == {*NOISE, "link ids"}
        for seen in opened:
            seen.clear()
    assert views[0] == views[1]


def test_link_ids_join_what_matches_would(link):
    a, b = Population(3).tables(40, 30)
    a = with_rivals(a)
    assert linked(link(a, b, output="ids")) == linkage.link(a, b).keys()
    assert linked(link(a, b, output="ids", threshold=0.7)) == linkage.link(a, b, threshold=0.7).keys()
    assert len(matches(link(a, b[:0], output="ids")[0], "linked")["link"].unique()) == len(a)
    with pytest.raises(InputError, match="Rename it"):
        link(a.rename({"zip": "Link"}), b, output="ids")


def test_more_equal_rows_than_the_receiver_has_are_refused(link, monkeypatch):
    def psi(party, receiver, *arguments, real=exact.psi, **named):
        found = real(party, receiver, *arguments, **named)
        return found if party.index == receiver else Matches(np.arange(11), found.payload)

    monkeypatch.setattr(exact, "psi", psi)
    with pytest.raises(ProtocolError, match="more equal records"):
        link(*Population(4).tables(5, 5), method="open-vectors")


@pytest.mark.parametrize(("count", "score"), [(4, 0), (1, 10_001)], ids=["too many", "too high"])
def test_impossible_pairs_are_refused(count, score):
    def protocol(party):
        if party.index:
            return open_vectors._hear_pairs(party, [3, 9])
        return open_vectors._tell_pairs(party, 9, np.arange(count), np.full(count, score))

    with pytest.raises(ProtocolError, match="out of range"):
        run_parties(protocol)
