"""What a node writes down: logs, job records and metrics. None holds a cell of any table."""
