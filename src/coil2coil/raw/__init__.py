"""Raw-data formats, each read into one multi-coil scan type."""
