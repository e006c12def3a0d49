"""The job from end to end."""

from typing import Any

import numpy as np

from mpcnode.errors import InputError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.cosine.open_vectors import link_openly
from mpcnode.jobs.fuzzy.pairing import pair_fields
from mpcnode.jobs.fuzzy.plan import MAX_PAIRS, LinkagePlan
from mpcnode.jobs.fuzzy.private import link_privately
from mpcnode.jobs.fuzzy.records import Entities, Records
from mpcnode.jobs.fuzzy.results import Shown, write_links, write_matches, write_review
from mpcnode.jobs.spec import Run
from mpcnode.tables.header import name_key
from mpcnode.text import counted, quoted

_EVEN_ODDS = 0.5


def run(run: Run[FuzzyOptions], records: Records) -> dict[str, Any]:
    run, places = pair_fields(run)
    party, options = run.party, run.options
    plan = LinkagePlan.of(options, (run.shapes[0].rows, run.shapes[1].rows), len(places))
    is_private = options.method == "private"
    if is_private and places and options.blocking == "none" and plan.rows[0] * plan.rows[1] > MAX_PAIRS:
        raise InputError(
            f"--blocking none compares at most {MAX_PAIRS:,} pairs, and these tables have "
            f"{plan.rows[0]:,} and {plan.rows[1]:,} rows. Leave the option out."
        )
    party.stage("Finding repeated rows", 0)
    entities = Entities.of([records.fields[place] for place in places], records.keys, not is_private)
    outcome = link_privately(run, plan, entities) if is_private else link_openly(run, entities)
    if options.result_to:
        run.hang_up()  # writing takes longer the more rows match

    party.stage("Writing results", 0.97)
    own, peer = run.shapes[party.index].columns, run.shapes[1 - party.index].columns
    threshold = outcome.threshold or (_EVEN_ODDS if options.threshold == "auto" else options.threshold)
    findings: dict[str, Any] = {
        "threshold": threshold,
        "blocking": "keys" if plan.uses_keys else "none",
        "fields": dict(zip(own, peer, strict=True)),
        "notices": records.notices + _notices(run, entities, outcome),
    }
    if outcome.weights is not None:
        findings["weights"] = dict(zip(own, outcome.weights.tolist(), strict=True))
    if outcome.links is not None:
        write_links(run.out, records.cells, entities.of_row, outcome.links)
    if outcome.matches is not None:
        findings |= write_matches(run.out, records.cells, entities.of_row, outcome.matches, threshold)
    if outcome.review is not None:
        findings |= write_review(run.out, records.cells, entities.of_row, outcome.review, own)
    return findings


def _notices(run: Run[FuzzyOptions], entities: Entities, outcome: Shown) -> list[str]:
    options, own, peer = run.options, run.shapes[run.party.index], run.shapes[1 - run.party.index]
    notices = [
        f"{quoted(name)} was compared with the peer's {quoted(other)}. If that is wrong, list the --fields."
        for name, other in zip(own.columns, peer.columns, strict=True)
        if name_key(name) != name_key(other) and not own.public["fields_listed"]
    ]
    if repeats := len(entities.of_row) - int(np.count_nonzero(np.bincount(entities.of_row))):
        share = "link id, so a keyed job needs --duplicates" if options.output == "ids" else "match"
        notices.append(
            f"{counted(repeats, 'row')} equal an earlier one in every compared column, and share its {share}."
        )
    if options.by_probability and any(options.weights.values()):
        notices.append(
            "Under --threshold auto the fields' weights are learnt, and only a weight of 0 counts."
        )
    if outcome.matches is not None and not len(outcome.matches.entities) and own.rows and peer.rows:
        notices.append(
            "No pair was found. If you expected some, check that both sides write each field alike: "
            "--dry-run describes the columns."
        )
    return notices
