"""Raw formats that are recognised only in order to say what they are, and how to convert them."""

import re
from pathlib import Path

GE_P_FILE = "a GE P-file; convert it with ge_to_ismrmrd (github.com/ismrmrd), and give the result"
GE_SCAN_ARCHIVE = "a GE ScanArchive; convert it with ge_to_ismrmrd (github.com/ismrmrd), and give the result"
PHILIPS = "by its name, Philips raw data; convert it with philips_to_ismrmrd (github.com/ismrmrd), and give the result"
MRD_2 = "an MRD 2 file, and only MRD 1 (ISMRMRD) is read; convert it with mrd_to_ismrmrd (github.com/ismrmrd/mrd)"

_BY_NAME = {
    r".*\.7|p\d+.*\.7\.\w+": GE_P_FILE,
    r"scanarchive.*\.h5": GE_SCAN_ARCHIVE,
    r".*\.(raw|lab|sin|data|list|cpx)": PHILIPS,
    r"rawdata\.job[1-9]\d*": "a Bruker scan's auxiliary data, such as navigators; its image data are rawdata.job0",
    r"ser": "Bruker spectroscopy data, not an image",
}
_SIGNATURE_BYTES = 256
_BY_START = {
    rb".{34,200}(GE_MED_NMR|INVALIDNMR)": GE_P_FILE,  # where the logo stands depends on the release
    rb'yardl|\s*\{\s*"yardl"': MRD_2,  # its binary and its JSON form
}
_BY_HDF5_MEMBER = {"DownloadData.xml": GE_SCAN_ARCHIVE, "Mrd/$schema": MRD_2}


def by_name(path: Path) -> str | None:
    """Say what the file is and how to convert it, if its name is that of an unsupported format."""
    return next((text for pattern, text in _BY_NAME.items() if re.fullmatch(pattern, path.name.lower())), None)


def by_content(path: Path) -> str | None:
    """Do the same by its content, for a file that has been renamed, as anonymisers do."""
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return next((text for member, text in _BY_HDF5_MEMBER.items() if member in file), None)
    with path.open("rb") as stream:
        start = stream.read(_SIGNATURE_BYTES)
    return next((text for pattern, text in _BY_START.items() if re.match(pattern, start, re.DOTALL)), None)
