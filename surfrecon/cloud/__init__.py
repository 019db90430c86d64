"""Point clouds, and reading them."""
