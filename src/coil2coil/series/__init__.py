"""The image type that every format is read into, with its geometry, masks and noise levels."""
