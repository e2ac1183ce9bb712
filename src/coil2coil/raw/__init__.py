"""Multi-coil raw data, from a file to a `Series` of images.

`readers/` turn a file into a `Scan`, `checks/` refuse what would give a wrong image, `calibration` estimates the coils
and the noise, and `reconstruction` makes the images.
"""
