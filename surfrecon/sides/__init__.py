"""Which way the samples face, and which of their pieces are solid."""
