"""The joint view of one node and the contributors, who may tell it all that they know."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from mpcnode.crypto.aes import Prg
from mpcnode.protocols import align
from mpcnode.shared import session, upload
from mpcnode.shared.parcel import Parcel
from tests.evidence.mode import tables
from tests.evidence.test_privacy import Recording, repeated_pieces, secrets_sent, unlisted
from tests.evidence.watch import watching
from tests.support import jobs
from tests.support.jobs import run_all

JOIN = "FROM {} x JOIN c USING (id) WHERE x.name = c.name"
CASES = [
    ("psi", "abc", {"id": "id", "result_to": "a"}),
    ("psi", "bcd", {"id": "id", "result_to": "c"}),
    ("psi-bucketize", "abcd", {"id": "id", "features": "amount,town", "buckets": 2, "reveal_edges": True}),
    ("psi-bucketize", "bc", {"id": "id", "features": "amount", "buckets": 2}),
    ("avf-clean", "cd", {"id": "id", "columns": "town,amount", "drop_lowest": 5, "bins": "amount=auto"}),
    ("avf-clean", "acd", {"id": "id", "columns": "town", "threshold": 2, "output": "shares"}),
    ("query", "cd", {"sql": f"SELECT c.town, SUM(x.amount) {JOIN.format('d')} GROUP BY 1", "result_to": "d"}),
]
# Streams that a contributor knows. They give only its own shares, its results' masks, and public hash keys.
KNOWN_TO_CONTRIBUTORS = {"upload._stream", "session.release", "id_filter.__init__"}


def owned(owners):
    first, second = (table.drop("bad", strict=False) for table in tables())
    return dict(zip(owners, [first, second, first.tail(30), second.head(20)], strict=False))


def record(job, owners, options, folder):
    """Uploads and the contributors' results count as messages too, all but their public headers."""
    with watching() as seen:
        sides = run_all(job, owned(owners), folder, **options)
    for name in set(owners) - {"a", "b"}:
        for node, half in [
            *((node, half) for node, (half,) in sides[name].frames.items()),
            *sides[name].received.items(),
        ]:
            seen.messages += [("coin.toss", piece) for piece in Parcel.from_bytes(half, node).pieces.values()]
    return Recording(None, tuple(sides.values()), seen)


@pytest.mark.parametrize(
    ("job", "owners", "options"), CASES, ids=[f"{job} of {owners}" for job, owners, _ in CASES]
)
def test_nothing_is_sent_in_the_clear_or_masked_twice(job, owners, options, tmp_path):
    first, second = (record(job, owners, options, tmp_path) for _ in range(2))
    assert not secrets_sent(first)
    assert not first.seen.reused() - {"PRG stream"}  # a node may read its half of a part twice
    assert {found for found in unlisted(first.seen) if isinstance(found, str)} <= KNOWN_TO_CONTRIBUTORS
    # `watching` fixes the coin behind the masks of results, so those have a test of their own.
    for run in (first, second):
        results = {
            piece
            for side in run.sides[2:]
            for half in side.received.values()
            for piece in Parcel.from_bytes(half, "").pieces.values()
        }
        run.seen.messages = [message for message in run.seen.messages if message[1] not in results]
    assert not repeated_pieces(first, second)


def destinations_seen(node, folder, runs, others_shuffle=True):
    """What is opened to a node, in runs where it and the contributors repeat all their own choices."""
    seen, real_open, real_contribute = [], align.open_ints, jobs.contribute
    uploads = {}

    def open_ints(party, *given, **named):
        opened = real_open(party, *given, **named)
        if party.index == node and opened is not None:
            seen[-1].append(tuple(opened // 2))
        return opened

    def place(party, *given, real=align.place):
        party.prg, own = Prg(bytes(16)) if party.index == node or not others_shuffle else party.prg, party.prg
        try:
            return real(party, *given)
        finally:
            party.prg = own

    def contribute(job, options, prepared, *rest):
        return uploads.setdefault(prepared.shape.rows, real_contribute(job, options, prepared, *rest))

    small = {
        name: pl.DataFrame({"id": range(rows)}) for name, rows in {"a": 4, "b": 4, "c": 4, "d": 3}.items()
    }
    with (
        patch.object(align, "open_ints", open_ints),
        patch.object(align, "place", place),
        patch("mpcnode.protocols.multiway.place", place),
        patch.object(jobs, "contribute", contribute),
    ):
        for _ in range(runs):
            seen.append([])
            run_all("psi-bucketize", small, folder, id="id")
    return list(zip(*seen, strict=True))


@pytest.mark.parametrize("node", [0, 1])
def test_every_opened_order_is_hidden_by_the_other_nodes_own_shuffle(node, tmp_path):
    openings = destinations_seen(node, tmp_path, runs=9)
    assert len(openings) >= 4 and all(len(set(orders)) > 1 for orders in openings)
    assert all(len(set(orders)) == 1 for orders in destinations_seen(node, tmp_path, 2, others_shuffle=False))


def halves_of(table, with_tables=None):
    roster = jobs.Roster.of(("a", "b", "c"))
    options, prepared = table
    halves = jobs.contribute("psi-bucketize", options, prepared, roster, with_tables)
    return [
        upload.Upload("c", Parcel.from_bytes(halves[name], "c"), index) for index, name in enumerate("ab")
    ]


def test_either_half_of_an_upload_is_uniform(tmp_path):
    table = pl.DataFrame({"id": [1, 2, 3], "x": [5, 5, 9]})
    prepared = jobs.prepare_party(jobs.load_job("psi-bucketize"), "c", (), table, {"id": "id"}, tmp_path)
    views = [Counter(), Counter()]
    for _ in range(4000):
        for index, half in enumerate(halves_of(prepared)):
            factors = (
                leg.order
                for first in (0, 1)
                for leg in half.order("x", "order", 3, first).legs
                if leg.holder == index
            )
            views[index][(*map(tuple, factors), half.cells("x", "starts", 3, 1)[1, 0])] += 1
    for view in views:  # 6 · 6 · 2 outcomes; by chance, χ² exceeds 140 in one run of 500,000
        assert (
            len(view) == 72 and sum((count - 4000 / 72) ** 2 for count in view.values()) / (4000 / 72) < 140
        )


def test_no_node_holds_both_a_contributors_key_and_its_ids_under_that_key(tmp_path):
    table = pl.DataFrame({"id": ["x", "y"]})
    prepared = jobs.prepare_party(jobs.load_job("psi-bucketize"), "c", (), table, {"id": "id"}, tmp_path)
    ids = upload.hash_keys(jobs.Roster.of(("a", "b", "c")).public_key("ids"), table["id"])
    halves = halves_of(prepared)
    for index, half in enumerate(halves):
        under_own_key, held = half.pseudonyms(index, ids, 2), half.pseudonyms(1 - index, ids, 2)
        assert np.array_equal(under_own_key, halves[1 - index].pseudonyms(index, ids, 2))
        assert not np.isin(held, under_own_key).any()


def test_a_contributor_alone_gets_its_results_under_a_new_mask(tmp_path):
    """Even shares that were always the same would look new to it."""
    real = session.Session.release

    def release_zeros(self, key, shares, *rest):
        real(self, key, np.zeros_like(shares), *rest)

    with patch.object(session.Session, "release", release_zeros):
        runs = [run_all("psi", owned("acd"), tmp_path, id="id", result_to="c")["c"] for _ in range(4)]
    halves = [tuple(Parcel.from_bytes(side.received["a"], "a").pieces.values()) for side in runs]
    assert len(set(halves)) > 2
