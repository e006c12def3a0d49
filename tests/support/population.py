"""Invented people for tests of linkage. Rows `s*` are the same people on both sides."""

import random
from datetime import date, timedelta

import polars as pl

COLUMNS = ["rec_id", "first", "last", "dob", "street", "city", "zip"]
_GIVEN = """Adrian Beatrix Casper Delphine Emeka Fatima Gustav Hilde Ingrid Joaquin Kenji Lucian Mirela Noor
Oswald Philippa Quentin Rosalind Sunil Tamsin Umberto Vivian Wojciech Ximena Yusuf Zoltan"""
_SYLLABLES = "bar den fel gor han kis lam mor nak ost pel qui ros sun tav ver wil yor zan berg cho dru"


class Population:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.towns = [(self.word(2) + "ton", str(self.dice.randrange(10**4, 10**5))) for _ in range(25)]

    def word(self, syllables):
        return "".join(self.dice.choices(_SYLLABLES.split(), k=syllables)).title()

    def person(self):
        dice = self.dice
        born = date(1935, 1, 1) + timedelta(dice.randrange(25_000))
        street = f"{dice.randrange(1, 900)} {self.word(2)} {dice.choice(['Road', 'Street', 'Avenue'])}"
        values = [
            dice.choice(_GIVEN.split()),
            self.word(3),
            born.isoformat(),
            street,
            *dice.choice(self.towns),
        ]
        return dict(zip(COLUMNS[1:], values, strict=True))

    def mistyped(self, person):
        field = self.dice.choice(["first", "last", "street"])
        at = self.dice.randrange(len(person[field]))
        return person | {field: person[field][:at] + "x" + person[field][at + 1 :]}

    def tables(self, common=200, strangers=200, **kinds):
        """Each further kind is a function from a person to a pair of records, of which there are 20."""
        people = [self.person() for _ in range(common)]
        rows = {f"s{number}": (person, self.mistyped(person)) for number, person in enumerate(people)}
        rows |= {f"x{number}": (self.person(), self.person()) for number in range(strangers)}
        rows |= {
            f"{kind}{number}": pair(self.person()) for kind, pair in kinds.items() for number in range(20)
        }
        return [
            pl.DataFrame([{"rec_id": label} | pair[side] for label, pair in rows.items()]) for side in (0, 1)
        ]


def same(labels, *prefixes):
    return {(label, label) for label in labels if label.startswith(prefixes)}
