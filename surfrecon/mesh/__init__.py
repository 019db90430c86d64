"""Triangle meshes, and their extraction from any function of points."""
