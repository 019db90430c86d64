"""The views that a scan is made of: their poses, and the space that their beams crossed."""
