"""Telling magnitude images from phase images, maps, labels and the like, by their headers, names and values.

Each check returns what it has found, or None if nothing speaks against a magnitude image.
"""
