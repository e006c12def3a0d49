"""The form in which ids are compared: the rules that always hold, and the rewrites of --id-as."""

import hashlib
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from mpcnode.tables.strings import normalise, utf8_bytes


def _spellings(*words: str) -> list[str]:
    """In every mix of upper and lower case."""
    return ["".join(each) for word in words for each in product(*({c, c.upper()} for c in word))]


_INVISIBLE = r"[\p{Cf}\p{Default_Ignorable_Code_Point}]"
_HASHES_OF_NOTHING = [
    hashlib.new(name, usedforsecurity=False).hexdigest() for name in ("md5", "sha1", "sha256")
]
_PLACEHOLDERS = [
    *_spellings("", "null", "nan", "none", "n/a", "\\n"),
    *(
        case(text)
        for text in _HASHES_OF_NOTHING
        for case in (str.lower, str.upper, str.capitalize, str.title)
    ),
]
_SHA256 = "^[0-9a-fA-F]{64}$"
_GMAIL = ["gmail.com", "googlemail.com"]
# Providers that deliver name+tag to name. Elsewhere the two may be different people.
_IGNORE_TAGS = (
    r"^((outlook|hotmail|live)(\.com?)?\.[a-z]{2,3}|(gmail|msn|icloud|me|mac|fastmail|protonmail)\.com"
    r"|(proton|pm)\.me)$"
)


def comparable_ids(
    cells: pl.Series, kinds: Sequence[str] = (), fold_case: bool = False, is_part: bool = False
) -> tuple[pl.Series, dict[str, int]]:
    """Text that is equal where the ids are, with null for an empty id; and how many fit not each kind.

    `is_part` is for a column of a composite key, where NA may be a country or a surname.
    """
    text = utf8_bytes(cells)
    if not text.isascii():
        cells = cells.str.replace_all(_INVISIBLE, "").str.normalize("NFKC")
    is_bare = text.isascii() and np.frombuffer(text, np.uint8).min(initial=255) > ord(" ")
    ids = cells if is_bare and not fold_case else normalise(cells, fold_case)
    if (is_placeholder := ids.is_in(_PLACEHOLDERS if is_part else [*_PLACEHOLDERS, *_spellings("na")])).any():
        ids = ids.set(is_placeholder.fill_null(False), None)
    if (b"." in text or not is_bare) and ids.str.contains(".0", literal=True).any():
        ids = ids.str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    misfits = {}
    for kind in kinds:
        name, _, region = kind.partition(":")
        rewrite = partial(_phone, region=region) if name == "phone" else _REWRITES[name]
        rewritten = rewrite(ids)
        misfits[kind] = ids.count() - rewritten.count()
        ids = rewritten.fill_null(ids)
    return ids, misfits


# Each rewrite gives null for an id that is not of its kind.


def _email(ids: pl.Series) -> pl.Series:
    parts = ids.str.to_lowercase().str.extract_groups(r"^(?<name>.+)@(?<domain>[^@]+)$").struct.unnest()
    name, is_gmail = pl.col("name"), pl.col("domain").is_in(_GMAIL)
    domain = pl.when(is_gmail).then(pl.lit(_GMAIL[0])).otherwise("domain")
    name = (
        pl.when(domain.str.contains(_IGNORE_TAGS)).then(name.str.replace(r"(.)\+.*", "${1}")).otherwise(name)
    )
    name = pl.when(is_gmail).then(name.str.replace_all(".", "", literal=True)).otherwise(name)
    return parts.select(name + "@" + domain).to_series()


def _phone(ids: pl.Series, region: str) -> pl.Series:
    import phonenumbers  # most runs have no use for it

    def e164(text: str) -> str | None:
        try:
            number = phonenumbers.parse(text, region)
        except phonenumbers.NumberParseException:
            return None
        if not phonenumbers.is_possible_number(number):
            return None
        return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)

    return pl.Series([text and e164(text) for text in ids], dtype=pl.String)


def _number(ids: pl.Series) -> pl.Series:
    return ids.str.extract("^0*([0-9]+)$")


def _sha256(ids: pl.Series) -> pl.Series:
    """An id that is a digest already is not hashed again, so both sides can give the same option."""
    digests = pl.Series([text and hashlib.sha256(text.encode()).hexdigest() for text in ids], dtype=pl.String)
    return ids.str.to_lowercase().zip_with(ids.str.contains(_SHA256).fill_null(False), digests)


_REWRITES = {"email": _email, "number": _number, "sha256": _sha256}
