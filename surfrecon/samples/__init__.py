"""From points to one table of samples: their scale, their sheet, and what is clutter."""
