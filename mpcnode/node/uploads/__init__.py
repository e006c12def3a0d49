"""Contributors' uploads and results: sealed, held on disk, and forwarded to the other node."""
