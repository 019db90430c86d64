"""Point clouds, and what can be learnt from their neighbourhoods."""
