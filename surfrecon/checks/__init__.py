"""How well a mesh agrees with its scan: deviation, warnings and pictures."""
