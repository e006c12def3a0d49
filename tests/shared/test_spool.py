import numpy as np
import polars as pl
import pytest

from mpcnode.shared import spool

CHUNK = 100_000


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", CHUNK)


def spooled(folder, frame):
    rows = spool.Spool(folder)
    for batch in frame.iter_slices(20):
        rows.add(batch)
    assert any(folder.iterdir())
    return rows


def test_a_few_rows_do_not_keep_the_text_of_the_others_in_memory(tmp_path, monkeypatch):
    frame = pl.DataFrame({"text": [f"{row:01000}" for row in range(2000)]})
    rows, wanted = spooled(tmp_path, frame), np.arange(0, 2000, 100, dtype=np.uint32)[::-1]
    add, sizes = spool.Spool.add, []

    def weigh_and_add(pile, part):
        sizes.append(part.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size())
        add(pile, part)

    monkeypatch.setattr(spool.Spool, "add", weigh_and_add)
    assert pl.concat(rows.take(wanted)).equals(frame[wanted])
    assert 0 < sum(sizes) < CHUNK


def test_frames_stay_small_where_just_the_long_rows_are_taken(tmp_path):
    frame = pl.DataFrame({"text": [f"{row:0{1 if row % 50 else 10_000}}" for row in range(10_000)]})
    wanted = np.random.default_rng(0).permutation(np.arange(0, 10_000, 50, dtype=np.uint32))
    taken = list(spooled(tmp_path, frame).take(wanted))
    assert pl.concat(taken).equals(frame[wanted])
    assert max(part.estimated_size() for part in taken) <= 2 * CHUNK


@pytest.mark.parametrize("wanted", [[], [7], [199, 0, 20, 1]], ids=str)
def test_rows_longer_than_a_chunk_and_names_that_look_like_patterns(tmp_path, wanted):
    texts = [None if row % 20 else "x" * 3 * CHUNK for row in range(200)]
    frame = pl.DataFrame({"*": texts, "^x$": [""] * 200, "": list(map(str, range(200)))})
    wanted = np.array(wanted, np.uint32)
    assert pl.concat(spooled(tmp_path, frame).take(wanted)).equals(frame[wanted])
