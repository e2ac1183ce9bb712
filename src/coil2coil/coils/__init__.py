"""The physics of receive coils, as pure NumPy functions."""
