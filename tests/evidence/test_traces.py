"""What served nodes keep and show of a table, after jobs that finish and jobs whose input is refused."""

import re
import urllib.request
from base64 import b64encode

import polars as pl
import pytest

from mpcnode.jobs.registry import JOBS
from tests.evidence.mode import tables
from tests.support.nodes import exit_codes, served_pair, until

BUCKETS = {"id": "id", "features": "amount,town", "buckets": 2}
OUTLIERS = {"id": "id", "columns": "town", "drop_lowest": "3"}
FINISHING = {
    "psi": {"id": "id"},
    "psi-bucketize": BUCKETS | {"reveal_edges": True},
    "avf-clean": OUTLIERS,
    "fuzzy-intersect": {"id": "id", "fields": "name,town"},
    "query": {"sql": "SELECT bank.town, SUM(shop.amount) FROM bank JOIN shop USING (id) GROUP BY 1"},
    "woe-iv": {},
    "train-scorecard": {},
    "train-trees": {"trees": 1, "depth": 1},
    "evaluate": {"id": "id", "model": "model.json"},
    "score": {"id": "id", "model": "model.json", "result_to": "bank"},
}
BLOB = re.compile(
    rb"(?<![.\d])[0-9a-fA-F]{16,}"  # hexadecimal or decimal
    rb"|[A-Za-z0-9+/]{21}"  # base 64
    rb"|(?:-?\d+,? +){8}"  # an array
    rb"|\\x[0-9a-f]{2}|[^\n -~]"  # bytes
)


def submit(node, table, job, earlier):
    """`earlier` has the files of this node's jobs so far."""
    options = FINISHING[job] | (
        {"label": "bad"} if job in ("psi-bucketize", "evaluate") and "bad" in table else {}
    )
    text = earlier["buckets.shares"] if job.startswith(("woe-", "train-")) else table.write_csv()
    files = {"model": earlier["model.json"]} if job in ("evaluate", "score") else None
    return node.submit(job, text, job=job, options=options, files=files)


def refused_inputs(table):
    stray_word = pl.when(pl.int_range(pl.len()) == 9).then("name").otherwise(pl.col("amount").cast(pl.String))
    return [
        ("psi-bucketize", pl.concat([table, table.head(1)]).write_csv(), BUCKETS),
        ("psi-bucketize", table.with_columns(amount=stray_word).write_csv(), BUCKETS),
        ("psi-bucketize", table.write_csv(), BUCKETS | {"label": "name"}),
        ("avf-clean", table.write_csv(), OUTLIERS | {"output": "shares", "cell_bytes": 4}),
        ("psi", table.write_csv(include_header=False), {"id": "id"}),
        ("psi", table.write_csv() + '"' + table["id"][0], {"id": "id"}),
        ("woe-iv", table.write_csv(), {}),
    ]


def cells_in(content):
    cells = {str(cell) for table in tables() for cell in table.drop("bad", strict=False).to_numpy().ravel()}
    return {cell for cell in cells if cell.encode() in content}


def blobs_in(text, names=()):
    """Whatever could be a hash or a sketch. An id hash cannot be looked for: only the nodes had its key."""
    for name in names:
        text = text.replace(name.encode(), b"")
    return BLOB.findall(text)


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def metrics_of(node):
    url = f"http://127.0.0.1:{node.greeting.split()[-1]}/metrics"
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()


def test_no_cell_hash_or_sketch_is_in_a_log_metric_record_or_leftover_file(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with served_pair(tmp_path, *['metrics = "127.0.0.1:0"'] * 2) as nodes:
        before, results = files_under(tmp_path), ({}, {})
        assert FINISHING.keys() == set(JOBS)
        for job in FINISHING:
            sides = [submit(*own, job, files) for *own, files in zip(nodes, tables(), results, strict=True)]
            assert exit_codes(*sides, seconds=300) == [0, 0], [side.message for side in sides]
            for side, files in zip(sides, results, strict=True):
                files.update(side.files)
        assert cells_in(results[0]["intersection.csv"])

        told = b""
        for number, (job, text, options) in enumerate(refused_inputs(tables()[0])):
            refused = nodes[0].submit(f"refused-{number}", text, job=job, options=options).wait()
            assert refused.exit_code == 2, (number, refused.message)
            told += refused.message.encode()
        assert cells_in(told), "errors quote cells to the analyst, so there is something to leak"
        peer = nodes[1].submit("refused-0", tables()[1].write_csv(), job="psi-bucketize", options=BUCKETS)
        assert peer.wait().exit_code == 3

        until(lambda: all(node.is_tidy() for node in nodes))
        traces = {"what the peer is told": peer.message.encode()}
        for node in nodes:
            traces[f"{node.name}'s metrics"] = metrics_of(node)
            traces[f"{node.name}'s records"] = "".join(map(str, node.jobs())).encode()
        traces |= {path: path.read_bytes() for path in tmp_path.rglob("*.log")}
        names = {job.run_id for job in nodes[0].jobs()}
        names |= {event["fingerprint"] for node in nodes for event in node.audit() if "fingerprint" in event}
        assert {where: blobs for where, text in traces.items() if (blobs := blobs_in(text, names))} == {}
        assert files_under(tmp_path) == before
        traces |= {path: path.read_bytes() for path in before}

    assert {tmp_path / name for name in ("bank.log", "bank/audit.log", "bank/jobs.sqlite")} <= traces.keys()
    assert [where for where, content in traces.items() if cells_in(content)] == []


@pytest.mark.parametrize("spell", [bytes, bytes.hex, repr, b64encode, list, int.from_bytes])
def test_a_planted_hash_is_found_in_its_usual_spellings(spell):
    spelt = spell(bytes(range(120, 136)))
    assert blobs_in(b"id " + (spelt if isinstance(spelt, bytes) else str(spelt).encode()))
