"""What is known about people beforehand, and no table can teach. All local.

Twins differ in the given name alone, and a parent and child of one name in the birth date alone. Such pairs
are too rare in one table to be learnt, so they are held in doubt. Nicknames and swapped names count as close.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.fuzzy.normalise import BIRTH_NAMES
from mpcnode.jobs.fuzzy.probability.columns import MIX, EncodedField, count_sharers, hashes_of
from mpcnode.jobs.fuzzy.probability.nicknames import FORMAL_NAMES, TITLES
from mpcnode.protocols.candidates import NO_KEY
from mpcnode.tables.header import name_key

_GIVEN = (
    r"first|given|fore ?name|christian|^f ?name|vorname|pre.?nom|voornaam|f[oö].?rna[mv]n|^imie|^nombres?$|"
    r"^nome$|^ad.?$|^имя|^имʼя|^名$|^名前$|ονομα|שם פרטי|الأول"
)
_FAMILY = (
    r"last|surname|family|^l ?name|nachname|^nom( de famille)?$|apellido|cognome|sobrenome|achternaam|"
    r"e[ft]+erna[mv]n|nazwisko|soyad|фамилия|прізвище|^姓氏?$|επ.*νυμο|משפחה|العائلة"
)
_WHOLE_NAME = r"^(full|person|customer|client|patient)? ?name$|^naam$|^nombre completo|^姓名|^氏名|^фио|الاسم"
_SHARED_NUMBER = r"phone|tel|fax|zip|post|plz|电话|電話|телефон"
_DATE = r"^(1[0-9]|20)[0-9]{2}[01][0-9][0-3][0-9]$"
_YEAR = r"^(1[89]|20)[0-9]{2}$"
_GENERATION = 25  # years that birth dates span at least
_NAME_BITS = 4
_SHORT_NAMES = (r"^\p{Han}{1,3}$", r"^\p{Han}{1,2}$")  # one slip changes much of these, or most
_NEARLY_ALL = 0.8
_FEWEST_ROWS = 20
_SAMPLE_ROWS = 5000


class Tags(NamedTuple):
    """Short values of each record, which the two sides compare for equality."""

    formal_name: Array
    both_names: Array  # in either order
    birth_decade: Array  # a pair is in doubt if this and the birthday both differ
    birthday: Array  # or the last digit of a bare year
    has_birth_date: Array  # that could be right
    has_given_name: Array  # and no title or initial in its place


TAG_BITS = (15, 15, 5, 11, 1, 1)


class Rules(NamedTuple):
    """For each rule, the cells to which it applies."""

    nicknames: Array
    swaps: Array
    doubt_partial: Array  # puts a pair in doubt from this level on
    doubt_slight: Array
    doubt_different: Array
    identifier: Array  # lifts all doubt if it is close


@dataclass(frozen=True)
class People:
    tags: Tags
    rules: Rules
    key: Array | None  # a blocking key that survives nicknames and swapped names


def describe_people(
    fields: pl.DataFrame, columns: list[EncodedField], headings: list[tuple[str, str]]
) -> People:
    """`headings` has both sides' names for each field. Where they say nothing, the values must."""
    born = _birth_field(fields, headings)
    given, family, whole = _name_fields(fields, columns, headings, is_dated=born is not None)
    rules = Rules(*np.zeros((len(Rules._fields), *fields.shape), bool))
    empty = pl.repeat("", fields.height, eager=True)
    names = [fields[:, field] for field in [*given[:1], *family, *whole]]
    formal = [_formal(name) for name in names]
    dates = empty if born is None or not names else fields[:, born]

    rules.nicknames[:, [*given[:1], *whole]] = True
    rules.swaps[:, [*given[:1], *family]] = len(names) == 2
    doubts = (rules.doubt_partial, rules.doubt_slight, rules.doubt_different)
    for field in [*given, *whole]:
        shortness = sum(fields[:, field].str.contains(pattern).to_numpy() for pattern in _SHORT_NAMES)
        for level, doubt in enumerate(doubts):
            doubt[:, field] = np.minimum(shortness + (field in given), len(doubts) - 1) == level
    for field, heading in enumerate(headings):
        rules.identifier[:, field] = field != born and _is_identifier(
            fields[:, field], columns[field], heading
        )

    first = names[0] if names else empty
    is_plain = (first.str.len_bytes() > 1) & ~first.is_in(TITLES) & ~first.str.contains("^[0-9]")
    both = sum(formal, np.zeros(fields.height, np.uint64))
    birthdays = dates.str.tail(1).zip_with(dates.str.contains(_YEAR), dates.str.tail(4))
    tags = Tags(
        (formal[0] if formal else both) >> np.uint64(40),
        both >> np.uint64(40),
        dates.str.head(3).cast(pl.UInt16, strict=False).fill_null(0).to_numpy(),
        birthdays.cast(pl.UInt16, strict=False).fill_null(0).to_numpy(),
        dates.str.contains(f"{_DATE}|{_YEAR}").to_numpy(),
        (is_plain & (first != names[1]) & (names[1] != "") if len(names) == 2 else is_plain).to_numpy(),
    )
    cut = (tag.astype(np.uint64) & np.uint64(2**bits - 1) for tag, bits in zip(tags, TAG_BITS, strict=True))
    key = np.where((first != "").to_numpy(), both * MIX + hashes_of(dates), NO_KEY) if names else None
    return People(Tags(*cut), rules, key)


def _formal(names: pl.Series) -> Array:
    """A hash of each name's words in any order, with nicknames in their formal form."""
    distinct = names.unique()
    words = distinct.str.split(" ").to_frame("word").with_row_index("name").explode("word")
    words = words.with_columns(pl.col("word").replace(FORMAL_NAMES)).sort("name", "word")
    formal = words.group_by("name", maintain_order=True).agg(pl.col("word").str.join())["word"]
    hashes = hashes_of(formal)[names.replace_strict(distinct, range(len(distinct))).to_numpy()]
    return np.asarray((hashes ^ hashes >> np.uint64(32)) * MIX)


def _birth_field(fields: pl.DataFrame, headings: list[tuple[str, str]]) -> int | None:
    for field, names in enumerate(headings):
        if _is_named(names, BIRTH_NAMES) and _share(fields[:, field], "^[0-9]{4,8}$") > 0.5:
            return field
    for field in range(len(headings)):
        years = fields[:, field].filter(fields[:, field].str.contains(_DATE)).str.head(4).cast(int).to_numpy()
        is_dates = len(years) >= _FEWEST_ROWS and _share(fields[:, field], _DATE) > _NEARLY_ALL
        if is_dates and np.ptp(np.percentile(years, (10, 90))) >= _GENERATION:
            return field
    return None


def _name_fields(
    fields: pl.DataFrame, columns: list[EncodedField], headings: list[tuple[str, str]], is_dated: bool
) -> tuple[list[int], list[int], list[int]]:
    """The fields that may be the given name, that of the family name, and else that of the whole name."""
    wordy = [field for field in range(len(headings)) if _share(fields[:, field], "^[^0-9]+$") > _NEARLY_ALL]
    given, family, whole = (
        [field for field in wordy if _is_named(headings[field], pattern)]
        for pattern in (_GIVEN, _FAMILY, _WHOLE_NAME)
    )
    whole += [field for field in given if field in family]
    given, family = ([field for field in some if field not in whole] for some in (given, family))
    if given and (family or columns[given[0]].mean_words < 1.5):
        return given[:1], family[:1], []
    if not is_dated:
        return [], [], []
    if whole or given:
        return [], [], (whole or given)[:1]
    guesses = [field for field in wordy if columns[field].bits >= _NAME_BITS][:2]
    if len(guesses) == 2 and columns[guesses[0]].mean_words < 1.5:
        return guesses, guesses[1:], []
    return [], [], guesses[:1]


def _is_identifier(cells: pl.Series, column: EncodedField, names: tuple[str, str]) -> bool:
    """A long number or code that hardly any two rows share."""
    if _is_named(names, _SHARED_NUMBER) or not (column.hashes != NO_KEY).any():
        return False
    is_code = _is_named(names, "mail") or _share(cells, r"^\w{0,4}( ?[0-9]){6,} ?\w{0,3}$") > _NEARLY_ALL
    return is_code and np.mean(count_sharers(column.hashes)[0][column.hashes != NO_KEY] == 1) > 0.95


def _is_named(names: tuple[str, str], pattern: str) -> bool:
    return any(re.search(pattern, spelling) for name in names for spelling in (name_key(name), name.lower()))


def _share(cells: pl.Series, pattern: str) -> float:
    filled = cells.head(_SAMPLE_ROWS)
    filled = filled.filter(filled != "")
    return int(filled.str.contains(pattern).sum()) / max(len(filled), 1)
