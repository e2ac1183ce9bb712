"""Running unattended: the DICOM node, the watched folder and the MRD server."""
