"""Searches and sums over points in space: the k-d tree, neighbours, graphs, winding numbers."""
