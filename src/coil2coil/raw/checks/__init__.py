"""Checks, from the samples themselves, that raw data are what the reconstruction assumes: one Cartesian image.

Their thresholds are empirical unless a reason is given. They were set by trial, so that simulated faults and public
scans with known faults fail, and sound scans pass.
"""
