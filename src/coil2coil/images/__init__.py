"""DICOM, NIfTI and BIDS in and out."""
