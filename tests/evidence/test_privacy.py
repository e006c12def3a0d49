"""What every job in every mode opens, sends and spends. Each check is also shown a planted fault."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from mpcnode.compute.opening import open_flags
from mpcnode.crypto import crhash, ggm, halfgates
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.parameters import LPN_SETS
from mpcnode.errors import MpcError
from mpcnode.jobs import psi
from mpcnode.jobs.options import Own
from mpcnode.jobs.registry import JOBS, load_job
from mpcnode.jobs.spec import Disclosure
from mpcnode.ot.silent import CotStream
from mpcnode.ot.transfers import Transfers
from mpcnode.ot.vole import BASE_VOLES, vole_receiver, vole_sender
from mpcnode.shared.ids import id_blocks
from tests.evidence.disclosure_table import PAGE, declared, with_current_table
from tests.evidence.mode import Mode, tables
from tests.evidence.modes import MODES
from tests.evidence.senders import IN_THE_CLEAR, OPENERS, OTHERWISE_RANDOM, PADDED, SEEDERS
from tests.evidence.watch import Seen, watching
from tests.support.parties import run_parties

LAYER_NOISE = ("destinations", "sort-order")


@dataclass
class Recording:
    mode: Mode
    sides: tuple
    seen: Seen


def record(mode, folder, earlier=None):
    with watching() as seen:
        return Recording(mode, mode.run(folder, earlier), seen)


@pytest.fixture(scope="module", params=MODES, ids=str)
def run(request, tmp_path_factory, earlier):
    return record(request.param, tmp_path_factory.mktemp("run"), earlier)


def words_at_every_byte(data):
    return np.ndarray(max(len(data) - 7, 0), np.uint64, data, strides=(1,))


def secrets_sent(run):
    """The kinds of secret of which any eight bytes in a row appear anywhere in a message."""
    cells = [cell for table in tables() for cell in table.drop("bad", strict=False).to_numpy().ravel()]
    amounts = np.concatenate([table["amount"].to_numpy() for table in tables()])
    secrets = {
        "cell": [*(str(cell).encode() for cell in cells), *amounts, *amounts.astype(float)],
        "id hash": run.seen.id_hashes,
        **run.seen.encodings,
    }
    sent = words_at_every_byte(b"".join(payload for _, payload in run.seen.messages))
    needles = {
        kind: np.concatenate([words_at_every_byte(np.asarray(part).tobytes()) for part in parts])
        for kind, parts in secrets.items()
        if parts
    }
    # Eight bytes of only 0 and 1 could be anything.
    needles = {kind: words[words & np.uint64(0xFEFEFEFEFEFEFEFE) != 0] for kind, words in needles.items()}
    sieve = np.zeros(1 << 22, bool)
    sieve[np.concatenate(list(needles.values())) & np.uint64(len(sieve) - 1)] = True
    suspects = np.sort(sent[sieve[sent.astype(np.uint32) & len(sieve) - 1]])
    return {
        kind
        for kind, words in needles.items()
        if (np.searchsorted(suspects, words, "right") > np.searchsorted(suspects, words)).any()
    }


def repeated_pieces(*runs):
    """How many 8-byte pieces of masked messages occur again, in the same run or in another."""
    digests = []
    for sender, payload in (message for run in runs for message in run.seen.messages):
        if sender not in IN_THE_CLEAR:
            # The opening of a single number has a byte for each bit.
            words = 8 if sender == "opening._peer_shares" else 1
            pieces = np.frombuffer(payload, np.uint64, len(payload) // (8 * words) * words)
            digests.append(pieces.reshape(-1, words) @ (Prg(bytes(16)).array(words) | np.uint64(1)))
    ordered = np.sort(np.concatenate(digests))
    return np.count_nonzero(ordered[1:] == ordered[:-1])


def unlisted(seen):
    """The functions that send, seed a stream, or open under a key on some line, and are not listed for it."""
    senders = {sender for sender, _ in seen.messages} - PADDED - {*OTHERWISE_RANDOM, *IN_THE_CLEAR}
    lines = Counter((function, key) for function, _, key in seen.openings)
    listed = Counter((function, key) for function, keys in OPENERS.items() for key in keys)
    return senders | (seen.seeders - SEEDERS.keys()) | set(lines - listed)


def test_the_openings_are_the_declared_disclosures(run):
    disclosures = declared(run.mode)
    expected = sorted(
        [d.key, to] for d in disclosures if not d.is_public for to in "ab" if d.to in (None, to)
    )
    for side, name in zip(run.sides, "ab", strict=True):
        assert [pair for pair in side.report["openings"] if pair[0] not in LAYER_NOISE] == [
            pair for pair in expected if pair[0] not in LAYER_NOISE
        ]
        shown = [f"{name} learns {d.what}." for d in disclosures if d.to in (None, name) and not d.is_noise]
        assert side.report["learned"][1:] == shown


def test_only_listed_functions_send_seed_or_open(run):
    assert not unlisted(run.seen), "Make sure that this shows nothing new, and list it in senders.py."


def test_other_data_of_the_same_shape_gives_the_same_traffic(run, tmp_path, earlier):
    mode = run.mode
    inputs = mode.area.inputs_of_the_same_shape(mode)
    if inputs is None:
        pytest.skip("the job's own tests do this")
    others = mode.run(tmp_path, earlier, inputs)
    assert [side.traffic for side in others] == [side.traffic for side in run.sides]


def test_no_cell_id_hash_or_sketch_is_sent(run):
    assert secrets_sent(run) == ({"sketch"} if "open-vectors" in run.mode.flags else set())


def test_two_runs_on_one_input_share_no_masked_message(run, tmp_path, earlier):
    assert not repeated_pieces(run, record(run.mode, tmp_path, earlier))


def test_nothing_is_spent_twice(run):
    assert not run.seen.reused()
    assert (len(run.sides[0].frames) > 1) == run.mode.in_lanes
    if run.sides[0].report["bytes_sent"] > 10_000:
        assert run.seen.kinds() >= {"COT", "base COT", "PRG stream", "hash key"}


def test_nothing_is_spent_twice_in_the_later_rounds_that_only_large_tables_reach():
    def protocol(party):
        stream = (vole_receiver if party.index else vole_sender)(party.ot)
        for count in (100, BASE_VOLES, LPN_SETS[0].outputs - BASE_VOLES):
            stream.take(count)

    with watching() as seen:
        run_parties(protocol)
    assert not seen.reused() and not unlisted(seen)
    assert "vole._grow" in dict(seen.messages)


@pytest.mark.parametrize("job", JOBS)
def test_the_modes_make_every_choice_that_a_job_offers(job):
    kind = load_job(job).options
    modes = [mode.options for mode in MODES if mode.job == job]
    assert modes
    for name in kind.model_fields.keys() - kind.marked(Own).keys() - {"engine", "ignore_case"}:
        annotation, tried = kind.model_fields[name].annotation, [getattr(mode, name) for mode in modes]
        offered = get_args(annotation) if get_origin(annotation) is Literal else ()
        assert all(value in tried for value in ((False, True) if annotation is bool else offered)), name


def test_the_security_page_shows_the_declared_disclosures():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_table(page), "Run `python -m tests.evidence.disclosure_table`."


def psi_after(fault, monkeypatch):
    """The psi job, with `fault(party)` at its start."""
    job = psi.JOB

    def run_after_fault(run, data):
        if not run.session.is_dry:
            fault(run.party)
        return job.run(run, data)

    monkeypatch.setattr(psi, "JOB", replace(job, run=run_after_fault))
    return Mode("psi")


@pytest.mark.parametrize(("key", "to"), [("one more bit", 1), (psi.MATCHES, 0)])
def test_an_extra_opening_stops_the_job(key, to, monkeypatch, tmp_path):
    mode = psi_after(lambda party: open_flags(party, np.ones(1, np.uint8), key, to), monkeypatch)
    with pytest.raises(MpcError, match="has not declared"):
        replace(mode, choices={"result_to": "b"}).run(tmp_path, {})


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (lambda party: party.channel.exchange(party.prg.blocks(1)), "runner.run_job"),
        (lambda party: open_flags(party, party.prg.flags(1), psi.MATCHES), ("runner.run_job", psi.MATCHES)),
        (lambda party: Prg(party.public_key()), "runner.run_job"),
    ],
    ids=["an opening past the recorder", "one more under a declared key", "masks from a public seed"],
)
def test_a_planted_function_that_is_not_listed_is_found(fault, finding, monkeypatch, tmp_path):
    assert unlisted(record(psi_after(fault, monkeypatch), tmp_path).seen) == {finding}


def test_a_disclosure_that_is_never_opened_is_noticed(monkeypatch, tmp_path):
    job = replace(psi.JOB, disclosures=lambda *given: [*psi.disclosures(*given), Disclosure("more", "more")])
    monkeypatch.setattr(psi, "JOB", job)
    with pytest.raises(AssertionError):
        Mode("psi").run(tmp_path, {})


@pytest.mark.parametrize(
    ("kind", "secret"),
    [
        ("cell", lambda party: np.frombuffer(b"..." + tables()[0]["town"][5].encode(), np.uint8)),
        ("cell", lambda party: tables()[0]["amount"].to_numpy()[:1] / 1),
        ("id hash", lambda party: id_blocks(party, tables()[0]["id"])[7, 1:]),
    ],
)
def test_a_planted_leak_is_found(kind, secret, monkeypatch, tmp_path):
    def leak(party):
        party.channel.exchange(secret(party))

    assert secrets_sent(record(psi_after(leak, monkeypatch), tmp_path)) == {kind}


def test_a_planted_mask_that_both_sides_know_is_found(monkeypatch, tmp_path):
    def send_under_a_public_mask(party):
        party.channel.exchange(np.frombuffer(party.public_key(), np.uint64)[party.index :][:1])

    mode = psi_after(send_under_a_public_mask, monkeypatch)
    first, second = record(mode, tmp_path), record(mode, tmp_path)
    assert (repeated_pieces(first), repeated_pieces(first, second)) == (0, 2)


def lanes_share_a_seed(monkeypatch):
    split = Transfers.split
    monkeypatch.setattr(Transfers, "split", lambda self, lanes: split(self, 1) * lanes)


def a_stream_keeps_what_it_hands_out(monkeypatch):
    take = CotStream.take

    def take_and_keep(self, count):
        blocks = take(self, count)
        self._spare = np.concatenate((blocks[:1], self._spare))
        return blocks

    monkeypatch.setattr(CotStream, "take", take_and_keep)


def keeps_its_keys(module):
    def plant(monkeypatch):
        fresh = module.fresh_keys
        monkeypatch.setattr(
            module, "fresh_keys", lambda stream, blocks: fresh(Prg(b"mpcnode one key."), blocks)
        )

    return plant


@pytest.mark.parametrize(
    ("plant", "mode", "kinds"),
    [
        (lanes_share_a_seed, Mode("woe-iv", in_lanes=True), {"base COT", "PRG stream", "hash key"}),
        (a_stream_keeps_what_it_hands_out, Mode("woe-iv", engine="yao"), {"COT"}),
        (keeps_its_keys(ggm), Mode("woe-iv"), {"hash key"}),
        (keeps_its_keys(crhash), Mode("woe-iv"), {"hash key"}),
        (keeps_its_keys(halfgates), Mode("woe-iv", engine="yao"), {"hash key"}),
    ],
)
def test_a_planted_reuse_is_found(plant, mode, kinds, monkeypatch, tmp_path, earlier):
    plant(monkeypatch)
    assert record(mode, tmp_path, earlier).seen.reused() >= kinds
