"""Which points of a raw survey are the bare earth."""
