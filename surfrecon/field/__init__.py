"""θ as users get it: with the signed distance to its mesh, at any points or on a lattice."""
