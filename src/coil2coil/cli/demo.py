"""`coil2coil demo`: denoise a generated scan."""

from pathlib import Path
from typing import Annotated

from typer import Option

from coil2coil.errors import InputError
from coil2coil.files import atomic_write


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path("coil2coil-demo"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that differ from the demo's.")] = False,
) -> None:
    """Denoise a generated scan and leave a picture to look at. Needs no download."""
    import nibabel
    import numpy as np

    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.formats.volumes.nifti import derived_header
    from coil2coil.formats.volumes.volume_file import WriteOptions
    from coil2coil.simulation.demo import run_demo

    denoiser = Denoiser(load_model())
    result = run_demo(denoiser)
    noisy = nibabel.Nifti1Image(result.noisy[:, ::-1].T, np.eye(4))
    noisy.header.set_xyzt_units("mm")
    header = derived_header(noisy.header, WriteOptions(denoiser.provenance.mark))
    denoised = nibabel.Nifti1Image(result.denoised[:, ::-1].T, np.eye(4), header)
    files = {"noisy.nii": noisy.to_bytes(), "denoised.nii": denoised.to_bytes(), "demo.png": result.picture()}
    for name, content in files.items():
        if not overwrite and (output / name).exists() and (output / name).read_bytes() != content:
            raise InputError(f"{output / name} exists; choose another folder with -o, or pass --overwrite")
    for name, content in files.items():
        with atomic_write(output / name) as stream:
            stream.write(content)
    print(f"Denoised a generated scan: its error fell by {result.gain_db:.1f} dB. Look at {output / 'demo.png'}")
