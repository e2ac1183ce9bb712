"""NIfTI and the other formats that hold whole volumes, each read into a `Series` and written back."""
