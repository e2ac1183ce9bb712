"""Scoring a denoiser without a clean image: from the coils' null space, or from repeated acquisitions."""
