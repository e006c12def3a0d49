"""Share files: what a party keeps of a shared table. docs/formats.md has the format."""
