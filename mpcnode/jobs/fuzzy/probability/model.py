"""Everything that a side works out from its own table, before the two compare any pair."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability.cleaning import rarest_codes, without_habits, without_placeholders
from mpcnode.jobs.fuzzy.probability.columns import EncodedField
from mpcnode.jobs.fuzzy.probability.keys import blocking_keys
from mpcnode.jobs.fuzzy.probability.maps import Maps, map_fields
from mpcnode.jobs.fuzzy.probability.people import People, describe_people
from mpcnode.jobs.fuzzy.probability.strangers import Strangers
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.tables.strings import by_distinct_cell


@dataclass(frozen=True)
class OwnModel:
    is_active: Array
    keys: Array
    maps: Maps
    people: People
    strangers: Strangers | None  # the receiver's

    @classmethod
    def of(
        cls, plan: LinkagePlan, index: int, entities: Entities, headings: list[tuple[str, str]]
    ) -> "OwnModel":
        is_active = entities.is_usable()
        fields = pl.DataFrame(
            [without_placeholders(by_distinct_cell(column, without_habits)) for column in entities.fields]
        )
        columns = [EncodedField.of(column) for column in fields]
        keys, neighbours = blocking_keys(columns, plan.blocking.keys, max(plan.rows))
        if plan.has_code_field:
            fields = fields.with_columns(rarest_codes(fields))
            columns.append(EncodedField.of(fields[:, -1]))
        people = describe_people(fields, columns, headings)
        if people.key is not None:
            keys[:, 0] = people.key
        maps, count = map_fields(fields, plan.map_bits), int(np.count_nonzero(is_active))
        strangers = Strangers.of(maps, columns, neighbours, count) if index == plan.receiver else None
        return cls(is_active, keys, maps, people, strangers)
