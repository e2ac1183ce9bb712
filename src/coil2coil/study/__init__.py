"""Denoising files and whole folders: what to do with each file, doing it, and saying what happened."""
