"""Names for the kinds of NumPy array that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Blocks = NDArray[np.uint64]  # shape (..., 2): 128-bit blocks, low word first
Flags = NDArray[np.uint8]  # one 0 or 1 a byte
Rows = NDArray[np.uint8]  # shape (count, bytes): little-endian bit strings
