"""When memory runs short, polars writes cells to a temporary folder of its own, outside any node's home."""

import os


def forbid_spilling() -> None:
    """Call it before polars is imported. It sets the whole process, so the Python API does not."""
    os.environ["POLARS_OOC_SPILL_MIN_BYTES"] = str(2**62)
