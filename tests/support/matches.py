"""The results of fuzzy-intersect, for tables with the row label `rec_id`."""

import polars as pl


def matches(side, name="matches"):
    return pl.read_csv(side.out / f"{name}.csv", infer_schema=False)


def pairs(sides):
    """{(a's label, b's label): (kind, score)}"""
    a, b = map(matches, sides)
    numbered = [table.select("match", "kind", "score").unique(maintain_order=True) for table in (a, b)]
    assert numbered[0].equals(numbered[1])
    assert numbered[0]["match"].to_list() == [str(number + 1) for number in range(len(numbered[0]))]
    found = a.join(b, "match").select("rec_id", "rec_id_right", "kind", "score")
    return {(left, right): (kind, float(score)) for left, right, kind, score in found.rows()}


def linked(sides):
    """The pairs of labels whose rows have one link id."""
    a, b = (matches(side, "linked") for side in sides)
    return set(a.join(b, "link").select("rec_id", "rec_id_right").rows())
