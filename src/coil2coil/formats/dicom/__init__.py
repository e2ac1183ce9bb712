"""DICOM MR images in, a derived series out."""
