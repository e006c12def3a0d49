"""Plaintext bucket tables, their share files, and what the jobs must make of them."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

from mpcnode.sharefile.format import NumberShares, ShareTable, read_shares, write_shares
from tests.support.jobs import SHARED_DATA, run_all, run_both


@dataclass
class Plain:
    buckets: dict  # PARTY.COLUMN -> the members' bucket numbers
    label: np.ndarray
    k: int
    files: list = field(default_factory=list)

    def share(self, folder, rows=None, label="a.bad", run_id="run-1", names=("a", "b"), kinds=None, **public):
        """Write both share files, with the members first and zeros up to `rows`."""
        rng, folder = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=folder))
        rows = len(self.label) if rows is None else rows
        plain = {"member": np.ones(len(self.label)), **self.buckets} | ({label: self.label} if label else {})
        bits = (self.k + public.get("special", 0)).bit_length()
        widths = {name: bits if name in self.buckets else 1 for name in plain}
        masks = {name: rng.integers(2**width, size=rows, dtype=np.uint16) for name, width in widths.items()}
        self.files = [folder / f"{name}.shares" for name in names]
        for index, path in enumerate(self.files):
            shares = {
                name: masks[name] ^ np.pad(values, (0, rows - len(values))).astype(np.uint16) * index
                for name, values in plain.items()
            }
            member = shares.pop("member").astype(np.uint8)
            columns = [NumberShares(name, values, widths[name]) for name, values in shares.items()]
            own = {"kinds": kinds} if kinds else {}
            public |= {"buckets": self.k, "label": label}
            write_shares(
                ShareTable(run_id, "psi-bucketize", names[index], names, member, columns, public, own), path
            )
        return self

    def woe(self, feature):
        """The WOE of each bucket, the rows in each, and the information value."""
        counts = np.zeros((2, self.k + 1))
        np.add.at(counts, (self.label, self.buckets[feature]), 1)
        sizes, totals = counts.sum(axis=0), counts.sum(axis=1)
        woe, value = np.zeros(self.k + 1), 0
        for bucket in np.flatnonzero(sizes * totals.min()):
            neg, pos = (counts[:, bucket] + 0.5 * (0 in counts[:, bucket])) / totals
            woe[bucket] = np.log(pos / neg)
            value += (pos - neg) * woe[bucket]
        return woe, sizes, value

    def one_hot(self):
        return np.hstack([np.eye(self.k + 1)[column] for column in self.buckets.values()])

    def scikit_learn(self, rows=slice(None)):
        return LogisticRegression(max_iter=2000, tol=1e-6).fit(self.one_hot()[rows], self.label[rows])

    def weights(self, sides):
        """The weights of both scorecard.csv files, in the order of `one_hot`."""
        card = [row for side in sides for row in pl.read_csv(side.out / "scorecard.csv").rows()]
        weights = {(feature, bucket): weight for feature, bucket, weight, *_ in card}
        return np.array([weights[feature, b] for feature in self.buckets for b in range(self.k + 1)])


def customers(members, features=4, k=5, offset=-1.5, noise=1.0, seed=0):
    """Features that all follow one hidden risk: the less noise, the more they are correlated."""
    rng = np.random.default_rng(seed)
    risk, buckets = rng.standard_normal(members), {}
    for number in range(features):
        ranks = (0.6 * risk + noise * rng.standard_normal(members)).argsort().argsort()
        is_missing = rng.random(members) < 0.1 * (number % 3 == 2)
        buckets[f"{'ab'[number % 2]}.x{number}"] = np.where(is_missing, k, k * ranks // max(members, 1))
    return Plain(buckets, (rng.random(members) < 1 / (1 + np.exp(-offset - 1.5 * risk))).astype(int), k)


def credit_default(folder):
    data = SHARED_DATA / "credit" / "default"
    a, b = run_both("psi-bucketize", data / "a.csv", data / "b.csv", folder, id="id", label="bad")
    return opened([side.out / "buckets.shares" for side in (a, b)])


def opened(files, label="a.bad"):
    """The members of two share files, in the files' order."""
    a, b = map(read_shares, files)
    is_member = a.member != b.member
    buckets = {x.name: (x.values ^ b.column(x.name).values)[is_member].astype(int) for x in a.columns}
    labels = buckets.pop(label)
    return Plain(buckets, labels, a.public["buckets"], files)


def auc_and_ks(label, scores):
    false_rate, true_rate, _ = roc_curve(label, scores)
    return roc_auc_score(label, scores), abs(true_rate - false_rate).max()


def subtotal(model_path, row):
    """One half's part of a row's score, as docs/jobs/score.md describes it."""
    model = json.loads(Path(model_path).read_text())
    k, total = model["buckets"], model["intercept"]
    for column, feature in model["features"].items():
        value = row[column]
        if value is None:
            bucket = k
        elif feature["kind"] == "text":
            known = feature["categories"]
            bucket = min(known.index(value), k - 1) if value in known else k - 1
        else:
            filled = [(b, float(edge)) for b, edge in enumerate(feature["edges"]) if edge is not None]
            bucket = max((b for b, edge in filled if edge <= value), default=filled[0][0] if filled else 0)
        total += feature["weights"][bucket]
    return total


def people(seed, rows, common=None, owners="ab"):
    """Tables by owner, with gaps, text and an interaction. The label and `test` are the first owner's."""
    rng, common = np.random.default_rng(seed), rows if common is None else common
    count = rows + (rows - common) * (len(owners) - 1)
    x, tables = rng.standard_normal((len(owners), count)), {}
    town = rng.choice(["Ayr", "Ely", "Rye"], count)
    odds = -1 + x.sum(axis=0) * 0.8 + (town == "Ely") + (x[0] > 0) * x[1]
    for number, name in enumerate(owners):
        table = pl.DataFrame(
            {"id": range(count), "x": np.where(rng.random(count) < 0.1, np.nan, x[number].round(2))}
        )
        table = table.fill_nan(None)
        if number == 0:
            table = table.with_columns(
                bad=1 * (rng.random(count) < 1 / (1 + np.exp(-odds))), test=pl.col("id") % 3 // 2
            )
        elif number == 1:
            table = table.with_columns(town=town)
        own = np.arange(common, rows) + number * (rows - common)
        tables[name] = table[rng.permutation(np.append(np.arange(common), own))]
    return tables


def bucket_files(tables, folder, **options):
    own = {next(iter(tables)): {"label": "bad", "split": "test"}}
    sides = run_all(
        "psi-bucketize", tables, folder, own=own, id="id", buckets=4, reveal_edges=True, **options
    )
    return {name: side.out / "buckets.shares" for name, side in sides.items()}


def apply_model(job, tables, trained, folder, own=None, **options):
    """Run score or evaluate with each owner's own model file."""
    models = {
        name: {"model": next(trained[name].out.glob("model.*"))} | (own or {}).get(name, {})
        for name in tables
    }
    return run_all(job, tables, folder, own=models, id="id", **options)


def plain_scores(tables, trained):
    """The first owner's rows that all hold, with the scores of the parts in model.json."""
    result = next(iter(tables.values())).with_columns(score=0.0)
    for name, table in tables.items():
        parts = [subtotal(trained[name].out / "model.json", row) for row in table.to_dicts()]
        result = result.join(table.select("id", part=pl.Series(parts)), "id", maintain_order="left")
        result = result.with_columns(score=pl.col("score") + pl.col("part")).drop("part")
    return result
