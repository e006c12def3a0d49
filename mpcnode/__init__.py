"""Two-party secure computation for preparing joint data without showing it."""

import importlib
import warnings
from typing import TYPE_CHECKING

from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.version import VERSION as __version__

__all__ = [
    "Client",
    "InputError",
    "MpcError",
    "PeerLostError",
    "RefusedError",
    "Result",
    "__version__",
    "reveal",
    "trial",
]

# Without AVX2, polars says what to install and then dies of an illegal instruction. This stops at its advice.
warnings.filterwarnings("error", "Missing required CPU features", RuntimeWarning)

if TYPE_CHECKING:
    from mpcnode.client.api import Client, Result, reveal, trial
else:

    def __getattr__(name):
        """The API is imported on first use, so that the commands start at once."""
        if name not in __all__:
            raise AttributeError(f"module 'mpcnode' has no attribute {name!r}")
        return getattr(importlib.import_module("mpcnode.client.api"), name)
