import numpy as np
import polars as pl
import pytest

from mpcnode.crypto.aes import Prg
from mpcnode.jobs.fuzzy.candidates import distinct_keys
from mpcnode.jobs.fuzzy.cosine import blocking, calibrate, vectors
from mpcnode.jobs.fuzzy.normalise import normalise


def spelt(*cells):
    return normalise(pl.Series(cells, dtype=pl.String))[0].to_list()


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("19920723", ["1992-07-23", "1992/7/23", "23.07.1992", "23/7/1992", "07/23/1992", "1992年7月23日"]),
        (
            "19920903",
            ["3 September 1992", "Sept. 3rd, 1992", "03-SEP-1992", "1992-09-03T00:00:00", "3.9.1992"],
        ),
        ("15551234567", ["+1 (555) 123-4567", "1.555.123.4567", "１５５５ １２３ ４５６７", "١٥٥٥١٢٣٤٥٦٧"]),
        ("jose oneil strasse", ["José O'Neil-Straße", " JOSE\u0301  O’NEIL,\nSTRASSE "]),
        ("kxtg1034 2b", ["KX-TG1034 2-B", "kxtg1034/2b"]),
        ("2219", ["2219", "2219.0"]),
        ("", [None, " ", "N/A", "NULL", "?", "-"]),
        ("na", ["Na"]),
        ("किरण", ["किरण"]),
    ],
)
def test_spellings_that_count_as_equal(expected, spellings):
    assert [spelt(cell)[0] for cell in spellings] == [expected] * len(spellings)


def test_a_two_way_date_follows_its_column_or_is_reported():
    assert spelt("03/07/1992", "25/12/2001") == ["19920703", "20011225"]
    assert spelt("03/07/1992", "12/25/2001") == ["19920307", "20011225"]
    cells, unclear = normalise(pl.Series(["03/07/1992", "05/05/1990"]))
    assert (cells.to_list(), unclear) == (["03071992", "19900505"], 1)


def random_words(seed, count, length):
    letters = Prg(seed.ljust(16)).array((count, length), np.uint8) % 26 + ord("a")
    return pl.Series([row.tobytes().decode() for row in letters])


def distances(sketches):
    """From each record of the first half to its fellow in the second."""
    first, second = np.split(sketches.signs, 2)
    return (np.unpackbits(first ^ second, axis=1, bitorder="little") * sketches.sizes[: len(first)]).sum(
        axis=1, dtype=int
    )


def test_the_score_estimates_the_cosine():
    names, towns = random_words(b"names", 400, 9), random_words(b"towns", 800, 9)
    records = pl.DataFrame({"name": pl.concat([names, names]), "town": towns})
    sketches = vectors.sketch(vectors.bigram_vectors(records), np.array([3.0, 1.0]))
    assert (sketches.sizes.sum(axis=1) == vectors.FARTHEST).all()
    scores = vectors.score_of(distances(sketches))
    assert scores.mean() == pytest.approx(0.75, abs=0.02) and scores.std() < 0.05


def test_a_mostly_empty_record_needs_closer_agreement():
    names = [("john", "smith"), ("mary", "smith")]
    full, sparse = (
        vectors.sketch(vectors.bigram_vectors(pl.DataFrame(rows, orient="row")), np.ones(len(rows[0])))
        for rows in (names, [(*name, *[""] * 10) for name in names])
    )
    assert distances(sparse) > distances(full) + 30


def test_fields_that_agree_together_share_their_weight():
    homes = random_words(b"homes", 500, 8).sample(2000, with_replacement=True, seed=1)
    alone = pl.DataFrame(
        {"name": homes.shuffle(2), "street": homes, "sex": ["f", "m"] * 1000, "none": [""] * 2000}
    )
    name, street, sex, none = calibrate.field_bits(alone)
    assert name == pytest.approx(street, abs=0.2) and 0.5 < sex <= 1 and np.isnan(none)
    assert calibrate.field_bits(alone.with_columns(postcode=homes))[1] < 0.6 * street


def test_a_key_stays_with_one_record_at_most():
    keys = np.array([[5, 7], [5, 7], [6, 9], [6, 10], [6, 0]], np.uint64)
    assert distinct_keys(keys).tolist() == [[5, 0], [0, 7], [0, 9], [0, 10], [0, 0]]


def test_both_sides_derive_the_same_keys_on_any_machine():
    records = pl.DataFrame({"name": ["ada lovelace"], "born": ["18151210"], "town": ["london"]})
    keys = blocking.blocking_keys(records, vectors.bigram_vectors(records), np.array([12, 14, 6]), 50_000)
    assert int(keys.sum()) == 15495333035970274770
