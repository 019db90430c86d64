"""The height of the ground, h(x, y), and the rasters, TINs and volumes that are made of it."""
