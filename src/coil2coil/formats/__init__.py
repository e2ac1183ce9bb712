"""Reading each image format into a `Series`, and writing results back in the same format."""
