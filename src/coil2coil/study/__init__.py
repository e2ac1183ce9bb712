"""Denoising files and whole folders.

A run has four steps. `paths` lists the inputs and names their outputs. `plan` has their headers read, and sorts them
into jobs. `run` carries those out, in this process or through `workers`. `summary` says what became of each file."""
