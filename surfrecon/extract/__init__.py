"""From a field to a mesh: march a block, finish it, and join the seams."""
