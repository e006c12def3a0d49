"""query: what the nodes compute. Only groups that look large enough are opened, under noise."""

import numpy as np

from mpcnode.compute.circuits import add, any_of, evaluate, less_than
from mpcnode.compute.convert import is_zero, keep_rows
from mpcnode.compute.fixed import round_off
from mpcnode.compute.shares import Bits
from mpcnode.jobs.query import GROUPS, QueryOptions
from mpcnode.jobs.query.facts import name_bytes
from mpcnode.jobs.query.joined import input_of
from mpcnode.jobs.query.layout import Layout, lay_out
from mpcnode.jobs.query.plan import Relation
from mpcnode.jobs.query.privacy import Privacy, calibrate
from mpcnode.jobs.query.totals import GROUP_BYTES, JoinedTotals, StackedTotals
from mpcnode.jobs.spec import Run
from mpcnode.noise.gaussian import sample
from mpcnode.protocols.buckets import MASKED
from mpcnode.protocols.grouping import Groups, Limbs, dense_sums
from mpcnode.protocols.permute import shuffle
from mpcnode.shared.session import Session


def answer(run: Run[QueryOptions], _: None) -> None:
    session = run.session
    layouts = lay_out(run.options, session.roster, run.owners, may_assume=session.is_dry)[1]
    for layout, privacy in zip(layouts, calibrate(layouts), strict=True):
        totals = (StackedTotals if layout.block.is_stacked else JoinedTotals)(session, layout)
        groups = totals.compute()
        if _begin_opening(session, layout, privacy, totals.most_groups) and groups:
            columns = _blurred(session, layout, privacy, groups)
            if not totals.is_dense:  # the places of those shown would count the groups that are not
                joined = Bits.join(list(columns.values()))
                mixed = Bits.from_rows(
                    run.party, shuffle(run.party, joined.to_rows(), joined.width), joined.width
                )
                columns = dict(
                    zip(columns, mixed.parted([each.width for each in columns.values()]), strict=True)
                )
            for part, bits in columns.items():
                session.release(GROUPS, bits.to_rows(), bits.width, part=f"{layout.number} {part}")
            for relation in () if layout.block.is_stacked else layout.block.relations:
                _release_names(session, layout, relation, columns)
    if run.options.result_to is not None:
        run.hang_up()  # writing takes longer the more groups appear


def _begin_opening(session: Session, layout: Layout, privacy: Privacy, groups: int) -> bool:
    names = sum(2**facts.code_width * name_bytes(len(facts.groups)) for facts in layout.facts)
    traffic = 3 * names + groups * len(layout.terms) * (
        GROUP_BYTES // 5 if layout.options.exact else GROUP_BYTES
    )
    what = f"Opening the groups of at least {privacy.least_ids:,} ids" + (
        "" if layout.options.exact else ", under noise"
    )
    counts_names = layout.options.result_to in session.roster.contributors and not layout.block.is_stacked
    return session.begin(
        what, traffic, noise=MASKED if counts_names and any(f.code_width for f in layout.facts) else None
    )


def _blurred(session: Session, layout: Layout, privacy: Privacy, groups: Groups) -> dict[str, Bits]:
    """The columns to open. They are 0 in the row of a group that does not appear."""
    party, count = session.party, groups.is_group.count
    noises = [sample(party, party.prg, blur.sigma, count) if blur.sigma else None for blur in privacy.blurs]
    # As in SQL, a query without groups has its one row even if nothing passes.
    is_certain = layout.options.exact and privacy.least_ids == 1 and not layout.block.groups

    def circuit(groups: Groups, noises: list[Bits | None]) -> list[Bits]:
        totals = []
        for total, noise, blur in zip(groups.totals, noises, privacy.blurs, strict=True):
            total = (
                round_off(total.resize(max(total.width, blur.shift + 1), signed=True), blur.shift)
                if blur.shift
                else total
            )
            totals.append(
                total if noise is None else add(total, noise, max(total.width, noise.width) + 1, signed=True)
            )
        least = -(-privacy.least_ids >> privacy.blurs[0].shift)
        is_large = any_of(groups.totals[0]) & ~less_than(totals[0], least, signed=True)
        appears = groups.is_group & (1 if is_certain else is_large)
        by_term = dict(zip(layout.terms, totals, strict=True))
        figures = (
            any_of(by_term[layout.term_of(f)]) if f.kind == "any" else by_term[layout.term_of(f)]
            for f in layout.block.opened
        )
        return [
            appears,
            groups.keys.resize(groups.keys.width + 1) & appears,
            *(figure & appears for figure in figures),
        ]

    names = ["appears", "keys", *(f"figure {place}" for place in range(len(layout.block.opened)))]
    return dict(zip(names, evaluate(party, circuit, groups, noises), strict=True))


def _release_names(session: Session, layout: Layout, relation: Relation, columns: dict[str, Bits]) -> None:
    """Open the names of a relation's groups that have appeared, without telling its owner which."""
    party, roster, facts = session.party, session.roster, layout.facts[relation.number]
    if not facts.groups:
        return
    first = sum(each.code_width for each in layout.facts[: relation.number])
    count, width, to = 2**facts.code_width, 8 * name_bytes(len(facts.groups)), layout.options.result_to
    if to in roster.contributors:
        codes = columns["keys"][first : first + facts.code_width]
        is_used = ~is_zero(
            party, dense_sums(party, Limbs((1,), codes.count), [columns["appears"]], codes, None)
        )
    else:
        chooser, flags = roster.nodes.index(to or roster.nodes[0]), np.zeros(count, np.uint8)
        if party.index == chooser:
            appearing = np.flatnonzero(session.results.values(GROUPS, f"{layout.number} appears"))
            flags[
                [
                    key >> first & count - 1
                    for key in session.results.whole_numbers(GROUPS, f"{layout.number} keys", appearing)
                ]
            ] = 1
        is_used = Bits.private(party, chooser, flags, 1, count)
    names = keep_rows(party, is_used, input_of(session, layout, relation).rows("names", count, width), width)
    session.release(GROUPS, names, width, part=f"{layout.number} names {relation.number}")
