"""Whose column a name means, and where an expression can be worked out."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlglot import exp

from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.operators import ACROSS, is_constant, plainer
from mpcnode.jobs.query.plan import Block, Relation, Use
from mpcnode.jobs.query.syntax import Syntax, outside_subqueries, unsupported

Columns = Mapping[str, Collection[str]]  # by party, in lower case; missing where they are not known


class Scope:
    """A block while it is being planned."""

    def __init__(self, columns: Columns, claimed: dict[str, set[str]], is_exact: bool) -> None:
        self.block, self.is_exact = Block(), is_exact
        self.merged: dict[str, Relation] = {}  # the columns of USING
        self._columns, self._claimed = columns, claimed

    def qualify(self, node: Syntax, scope: list[Relation]) -> None:
        for column in outside_subqueries(node):
            if isinstance(column, exp.Column):
                column.set("table", exp.to_identifier(self._relation_of(column, scope).alias, quoted=True))

    def homes(self, node: Syntax) -> set[Relation]:
        """The relations whose columns an expression uses."""
        homes = set()
        for part in outside_subqueries(exp.paren(node)):
            if isinstance(part, exp.Column):
                homes.add(self._relation_of(part, self.block.relations))
            elif isinstance(part, exp.Placeholder):
                homes |= {self.block.relations[0], self.block.relations[int(part.name)]}
            elif isinstance(part, exp.Query) and (owners := syntax.owners_of(part)):
                at_hand = [
                    r
                    for r in self.block.relations
                    if {r.owner} == owners == syntax.owners_of(r.source) and r.role != "semi"
                ]
                if not at_hand:
                    raise unsupported(
                        part, "reads another party's rows. Join that table, or use IN or EXISTS."
                    )
                homes.add(at_hand[0])
        return homes

    def above_leaves(self, node: Syntax, use: Use = "compared") -> Syntax:
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if isinstance(node, exp.Placeholder):
            return exp.column(node.text("kind"), node.name) if node.text("kind") else node.copy()
        if is_constant(node):
            return node.copy()
        if len(homes := self.homes(node)) <= 1 and node.arg_key != "ifs":  # a WHEN is no expression
            return (homes.pop() if homes else self.block.relations[0]).leaf(node, use)
        if (simpler := plainer(node)) is not None:
            return self.above_leaves(simpler, use)
        if not isinstance(node, ACROSS):
            raise unsupported(
                node, "is not supported across parties. See the operators in docs/jobs/query.md."
            )
        result = node.copy()
        for child in list(result.iter_expressions()):
            is_test = isinstance(node, exp.Predicate | exp.Connector | exp.Not) or (
                isinstance(node, exp.If) and child.arg_key == "this"
            )
            child.replace(self.above_leaves(child, "compared" if is_test else use))
        return result

    def _relation_of(self, column: exp.Column, scope: list[Relation]) -> Relation:
        name, table = column.name.lower(), column.table.lower()
        scope = [relation for relation in scope if relation.role != "semi" or table]
        if table or len(scope) == 1:
            found = [relation for relation in scope if table in ("", relation.alias)]
        elif name in self.merged:
            found = [self.merged[name]]
        else:
            starred = [relation for relation in scope if syntax.has_star(relation.source)]
            found = [relation for relation in starred if name in self._columns.get(relation.owner, ())]
            for relation in found:
                self._claimed.setdefault(relation.owner, set()).add(name)
            found += [r for r in scope if name in syntax.outputs_of(r.source) and r not in found]
            found = found or [relation for relation in starred if relation.owner not in self._columns]
        if len(found) != 1:
            cause = "could be a column of several tables" if found else "is a column of none of the tables"
            raise unsupported(column, f"{cause}. Write it as TABLE.COLUMN.")
        return found[0]
