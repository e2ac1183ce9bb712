import nibabel
import numpy as np
import pytest
from scans import run

from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.training.data.cache import prepare_scans


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder of three small simulated scans with different numbers of coils."""
    folder = tmp_path_factory.mktemp("site")
    nibabel.save(
        nibabel.Nifti1Image(np.pad(head_phantom(5, 64).T, [(8, 8), (8, 8), (0, 0)]), np.eye(4)), folder / "h.nii"
    )
    run("simulate", folder / "h.nii", "-o", folder / "raw", "--copies", 3, "--coils", "4:7", "--snr", "6:10")
    return folder / "raw"


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def prepared(site, cache):
    return prepare_scans([site], cache, workers=1).scans
