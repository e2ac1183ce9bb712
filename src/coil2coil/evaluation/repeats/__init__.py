"""Repeated acquisitions of one scan: finding them, matching them to each other, and scoring a denoiser on them."""
