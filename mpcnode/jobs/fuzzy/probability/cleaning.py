"""Fields as the probability model compares them. All local."""

import polars as pl

from mpcnode.jobs.fuzzy.normalise import LONG_WORDS

_NO_VALUE = ["unknown", "unk", "not known", "not given", "not available", "missing", "tbd", "xxx", "xxxx"]
_LEGAL_FORMS = """
co limited ltd incorporated inc corporation corp company llc llp plc pty gmbh mbh ag kg sa sarl sas srl spa sl
bv nv ab oy aps ооо зао оао пао
"""
_LEGAL_FORM = rf"(\w)(?: (?:{'|'.join(map(' ?'.join, _LEGAL_FORMS.split()))}))+ $"
_STREETS = {"street": "st", "road": "rd", "avenue": "ave", "drive": "dr", "lane": "ln", "boulevard": "blvd"}
_SHORT_FORMS = {f" {word} ": f" {short} " for word, short in _STREETS.items()} | {" and ": " ", " und ": " "}
_FEWEST_PLACEHOLDERS = 8
_PLACEHOLDER_RATIO = 8
_ORDINARY_RANK = 4
_FEWEST_VALUES = 50
_CODE = r"^\w*[0-9]\w*$"
_SHORTEST_CODE = 4
_MOST_CODE_HOLDERS = 3


def without_placeholders(column: pl.Series) -> pl.Series:
    """A value that is far too common for a field of many values, such as 1900-01-01, says nothing."""
    counts = column.filter(column != "").alias("value").value_counts(sort=True)
    too_common = []
    if len(counts) >= _FEWEST_VALUES:
        least = max(_FEWEST_PLACEHOLDERS, _PLACEHOLDER_RATIO * counts["count"][_ORDINARY_RANK])
        too_common = counts.filter(pl.col("count") >= least)["value"].to_list()
    return column.set(column.is_in([*_NO_VALUE, *too_common]), "")


def without_habits(column: pl.Series) -> pl.Series:
    """Without legal forms, and with kinds of street shortened, since offices write those as they like."""
    padded = (
        (" " + column + " ").str.replace(_LEGAL_FORM, "${1} ").str.replace_many(_SHORT_FORMS, leftmost=True)
    )
    return (
        padded.str.strip_chars().zip_with(column.str.contains(" ", literal=True), column).alias(column.name)
    )


def rarest_codes(fields: pl.DataFrame) -> pl.Series:
    """Each record's most telling code, such as a model number, from its fields of long text; or nothing.

    It is drowned out in the comparison of whole fields, and two sources may put it in different ones.
    """
    codes = pl.repeat("", fields.height, eager=True).alias("code")
    lists = [
        pl.DataFrame({"word": column.str.split(" "), "field": place}).with_row_index("row")
        for place, column in enumerate(fields)
        if column.str.count_matches(" ").sum() > (LONG_WORDS - 1) * (column != "").sum()
    ]
    if not lists:
        return codes
    word = pl.col("word")
    best = (
        pl.concat(lists)
        .explode("word")
        .filter(word.str.contains(_CODE) & (word.str.len_chars() >= _SHORTEST_CODE))
        .group_by("row", "word")
        .agg(pl.col("field").min(), uses=pl.len())
        .with_columns(holders=pl.len().over("word"), length=word.str.len_chars())
        .filter(pl.col("holders") <= _MOST_CODE_HOLDERS)
        .sort(
            ["field", word.str.contains("^[0-9]"), "holders", "uses", "length", "word"],
            descending=[False, False, False, True, True, False],
        )
        .unique("row", keep="first")
    )
    return codes.scatter(best["row"], best["word"])
