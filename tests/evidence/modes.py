"""Every job in every mode. Each package of `mpcnode.jobs` has a module in `jobs/`, which gives:

- `MODES`; `COLUMNS`, the options that all modes of a job share; and `LOW_THRESHOLDS`, as in `mode`;
- its own part of the lists in `senders`;
- `inputs_of_the_same_shape(mode)`: other data that must give the same traffic, or None if the job's own
  tests check that;
- `inputs(mode, earlier, tables)`, if a job reads an earlier job's results.
"""

from tests.evidence.jobs import avf, bucketize, credit, fuzzy, psi, query

AREAS = [psi, bucketize, avf, fuzzy, credit, query]
MODES = [mode for area in AREAS for mode in area.MODES]
