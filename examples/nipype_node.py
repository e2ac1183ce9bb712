"""A Nipype interface, and a workflow that uses it: python nipype_node.py SCAN.nii.gz WORK_FOLDER"""

import sys
from pathlib import Path

from nipype import Node, Workflow
from nipype.interfaces.base import CommandLine, CommandLineInputSpec, File, TraitedSpec, traits


class Inputs(CommandLineInputSpec):
    in_file = File(exists=True, mandatory=True, argstr="%s", position=0)
    out_file = File(argstr="-o %s", name_source="in_file", name_template="%s_denoised", keep_extension=True)
    strength = traits.Range(0.0, 1.0, 1.0, argstr="--strength %g")
    num_threads = traits.Int(argstr="--threads %d", nohash=True)


class Outputs(TraitedSpec):
    out_file = File(exists=True)


class Coil2Coil(CommandLine):
    _cmd = "coil2coil denoise --quiet"
    input_spec, output_spec = Inputs, Outputs


if __name__ == "__main__":
    scan, folder = (str(Path(word).absolute()) for word in sys.argv[1:])
    workflow = Workflow("preprocess", base_dir=folder)
    workflow.add_nodes([Node(Coil2Coil(in_file=scan), name="denoise")])
    workflow.run()
