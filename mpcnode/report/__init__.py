"""Shows a finished run to people."""
