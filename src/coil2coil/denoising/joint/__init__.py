"""Denoising across the volumes of a series, and with the phase. docs/series.md gives the mathematics."""
