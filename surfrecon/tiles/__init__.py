"""The same stages over tiles, in this process or on Dask, for clouds larger than memory."""
