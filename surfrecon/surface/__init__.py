"""The implicit function θ: its constraints, its patches and their blend."""
