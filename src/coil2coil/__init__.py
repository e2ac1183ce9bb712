"""Remove noise from MR images with a network that learns from multi-coil raw data."""

__version__ = "0.1.0"
