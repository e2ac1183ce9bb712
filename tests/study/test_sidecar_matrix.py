import json

import numpy as np
from exports import denoise, network, save_nifti, stored


def test_an_acquisition_matrix_renews_the_image_only_if_it_is_below_the_images_size(tmp_path):
    source = save_nifti(tmp_path / "in.nii", stored((2, 32, 32)).T, np.diag([1, 1, 3, 1]))
    fields = {"MRAcquisitionType": "2D", "PhaseEncodingDirection": "j", "ReconMatrixPE": 32}
    outputs = []
    for stated in ({}, {"AcquisitionMatrixPE": 32}, {"AcquisitionMatrixPE": 16}):
        (tmp_path / "in.json").write_text(json.dumps(fields | stated))
        with network():
            denoise(source, tmp_path / "out.nii")
        outputs.append((tmp_path / "out.nii").read_bytes())
    assert outputs[0] == outputs[1] != outputs[2]
