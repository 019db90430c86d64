"""From a finished mesh to the files that a user takes away."""
