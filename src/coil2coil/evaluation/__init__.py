"""Measures of what a denoiser did."""
