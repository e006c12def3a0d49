"""query: counts, sums and means by group, in SQL, over a join that nobody sees."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mpcnode.errors import InputError
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.noise_options import NoiseOptions, spending
from mpcnode.jobs.options import FileFor, IdAs, Names, Own, ResultTo, TableOptions, by_column
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.query import job as _job
    from mpcnode.jobs.query import prepare as _prepare
    from mpcnode.jobs.query import result as _result
    from mpcnode.jobs.query import sample as _sample
else:
    _job = DeferredModule("mpcnode.jobs.query.job")
    _prepare = DeferredModule("mpcnode.jobs.query.prepare")
    _result = DeferredModule("mpcnode.jobs.query.result")
    _sample = DeferredModule("mpcnode.jobs.query.sample")

GROUPS = "groups"  # the disclosure's key
MAX_SQL_CHARACTERS = 20_000
MAX_PER_KEY = 64

_LISTS = ("may_join", "may_group", "may_aggregate")
_Bound = Annotated[Decimal, Field(ge=-(2**62), le=2**62, decimal_places=18)]


class QueryOptions(NoiseOptions, TableOptions):
    sql: str | None = Field(
        None, max_length=MAX_SQL_CHARACTERS, description="The query. Each party's table has the party's name."
    )
    sql_file: Annotated[str | None, FileFor("sql")] = Field(None, description="A file that holds the query.")
    result_to: ResultTo = None
    min_group: int = Field(20, ge=1, lt=2**31, description="Leave out groups with fewer ids than this.")
    max_per_key: int = Field(
        1, ge=1, le=MAX_PER_KEY, description="How often a key may repeat on the side where it repeats less."
    )
    ignore_case: bool = Field(False, description="Compare keys after case folding.")
    id_as: IdAs = Field(default=[])
    bounds: Annotated[
        dict[str, tuple[_Bound, _Bound]], BeforeValidator(partial(by_column, example="amount=0,500")), Own()
    ] = Field({}, description="COL=LO,HI: clip one of this side's columns, for less noise. May be repeated.")
    max_rows_per_id: Annotated[int | None, Own()] = Field(
        None, ge=1, lt=2**31, description="Count at most this many of an id's rows here, for less noise."
    )
    may_join: Annotated[Names | None, Own(first_only=True)] = Field(
        None, description="For a partner's own query: the columns that it may join on."
    )
    may_group: Annotated[Names | None, Own(first_only=True)] = Field(
        None, description="The columns that such a query may group by and filter on."
    )
    may_aggregate: Annotated[Names | None, Own(first_only=True)] = Field(
        None, description="The columns that such a query may add up and filter on."
    )

    @property
    def listed_columns(self) -> list[str] | None:
        """The only columns that the query may use, if it is a partner's own."""
        lists = [getattr(self, name) for name in _LISTS]
        return list(dict.fromkeys(name for each in lists for name in each or ())) if any(lists) else None

    @classmethod
    def left_to_peer(cls, fixed: Mapping[str, Any]) -> set[str]:
        is_open = not fixed.keys() & {"sql", "sql_file"} and any(name in fixed for name in _LISTS)
        return super().left_to_peer(fixed) | ({"sql", "result_to"} - fixed.keys() if is_open else set())

    @field_validator("sql")
    @classmethod
    def _spell_sql(cls, sql: str | None) -> str | None:
        """Layout and comments mean nothing, so the parties need not agree on them."""
        from mpcnode.jobs.query.syntax import spelled

        try:
            return None if sql is None else spelled(sql)
        except InputError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.sql_file is not None or (self.sql is None and self.listed_columns is None):
            raise ValueError("Give the query with --sql or --sql-file")
        if wrong := [name for name, (low, high) in self.bounds.items() if low > high]:
            raise ValueError(f"--bounds of {wrong[0]!r} must give the lower bound first")
        return self


def disclosures(options: QueryOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    facts = (
        "the types of the columns used, which tables' keys are unique, and, rounded up to a power of four, "
        "the "
        "columns' ranges, the most rows of one id and the grouping columns' numbers of values"
    )
    groups = (
        f"each group of at least {options.min_group:,} ids, with the counts and sums that the query's "
        "aggregates "
        "are made of, before HAVING and LIMIT"
    )
    return [
        Disclosure("facts", facts, is_public=True),
        Disclosure(GROUPS, options.qualified(groups), options.result_to),
    ]


JOB = Job(
    summary="Count, sum and average by group, in SQL, over a join that nobody sees.",
    example='mpc run query --input a.csv --peer-input b.csv --out result --sql "SELECT a.campaign, '
    'SUM(b.amount) FROM a JOIN b USING (id) GROUP BY 1"',
    options=QueryOptions,
    prepare=_prepare.prepare,
    disclosures=disclosures,
    run=_job.answer,
    write=_result.write,
    sample=_sample.sample,
    spending=spending,
)
