"""Limits on size, which hold for a party's own input and for what a peer claims."""

MAX_ROWS = 2**31
MAX_COLUMNS = 4096
MAX_COLUMN_NAME = 1024
MAX_CELL_BITS = 2**23
MAX_PARTIES = 32
MAX_LANES = 64
