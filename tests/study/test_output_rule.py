"""A model of a user who adds, removes and edits sources and outputs, and runs the command in between."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

from exports import classic, contents, network, save, save_nifti, stored
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.study import record
from coil2coil.study.options import Options
from coil2coil.study.outcome import Status
from coil2coil.study.plan import make_plan
from coil2coil.study.run import run

SLICE_NAMES = ["0.dcm", "1.dcm", "2.dcm"]
ECHO_NAMES = ["sub-1_echo-1_MEGRE.nii", "sub-1_echo-2_MEGRE.nii"]
NAMES = [*SLICE_NAMES, *ECHO_NAMES, "dwi.nii", "dwi.bvec"]
versions = st.integers(0, 2)
bundled = cache(load_model)


class User(RuleBasedStateMachine):
    """`owner` says of each output whose it is: the user's, or that of a source, known by its UID or its path."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.top = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack.enter_context(network())
        self.source, self.out = self.top / "in", self.top / "out"
        self.source.mkdir()
        self.out.mkdir()
        self.identity, self.owner, self.n_edits = {}, {}, 0
        self.inputs, self.outputs = {}, {}
        self.only_lost_since_last_run = False

    def teardown(self):
        self.stack.close()

    @initialize(trusts_times=st.booleans())
    def start(self, trusts_times):
        """Files as new as these are not trusted by their times, unless the margin is taken away."""
        if trusts_times:
            self.stack.enter_context(mock.patch.object(record, "TIME_RESOLUTION_NS", -(10**9)))
        for name in NAMES:
            self.put_source(name, 0, 0, 0)
        self.denoise(False, False)

    @rule(name=st.sampled_from(NAMES), pixels=versions, header=versions, disc=st.integers(0, 1))
    def put_source(self, name, pixels, header, disc):
        """A second disc has the same file names for other slices of the series."""
        path, image = self.source / name, stored((1, 16, 16), seed=10 * NAMES.index(name) + pixels)
        self.identity[name] = "dwi.nii" if name == "dwi.bvec" else name
        if name in SLICE_NAMES:
            place = SLICE_NAMES.index(name) + 3 * disc
            self.identity[name] = uid = f"2.25.9{place}"
            save(path, classic(image[0], 3 * place, SOPInstanceUID=uid, ImageComments=f"note {header}"))
        elif name.endswith(".bvec"):
            path.write_text(f"{header}\n0\n0\n")
        else:
            content = bytearray(save_nifti(path, image.T).read_bytes())
            content[228] = ord("a") + header  # aux_file
            path.write_bytes(content)
        self.n_edits += 1
        os.utime(path, (self.n_edits, self.n_edits))
        self.inputs[name], self.only_lost_since_last_run = path.read_bytes(), False

    @rule(name=st.sampled_from(NAMES))
    def remove_source(self, name):
        (self.source / name).unlink(missing_ok=True)
        self.inputs.pop(name, None)
        self.identity.pop(name, None)

    @rule(name=st.sampled_from(NAMES))
    def edit_output(self, name):
        """The size stays, so that only the content and the time can tell."""
        self.n_edits += 1
        self.outputs[name] = self.outputs.get(name, b"....")[:-4] + b"%04d" % self.n_edits
        (self.out / name).write_bytes(self.outputs[name])
        self.owner[name] = "user"

    @rule(name=st.sampled_from(NAMES))
    def remove_output(self, name):
        (self.out / name).unlink(missing_ok=True)
        self.outputs.pop(name, None)
        self.owner.pop(name, None)
        self.only_lost_since_last_run = False

    @precondition(lambda self: self.n_edits % 4 == 0)
    @rule()
    def lose_the_record(self):
        shutil.rmtree(self.out / record.RECORD_FOLDER, ignore_errors=True)
        self.owner = dict.fromkeys(self.owner, "user")

    @rule(overwrite=st.sampled_from([False, False, False, True]), is_watched=st.booleans())
    def denoise(self, overwrite, is_watched):
        options = Options(overwrite=overwrite, names_are_reused=is_watched and not overwrite)
        outcome = self.run(self.out, options)
        before, after = self.outputs, contents(self.out)
        present = {self.identity[name] for name in self.inputs if name != "dwi.bvec"}

        assert after.keys() >= before.keys()
        for name in (name for name in before if after[name] != before[name]):
            assert name in self.inputs if overwrite else self.owner[name] in present
            assert overwrite or not self.only_lost_since_last_run
            if options.names_are_reused and name.endswith(".nii"):
                assert after[name][352:] == before[name][352:]
        for name in (name for name in after if after[name] != before.get(name)):
            self.owner[name] = self.identity[re.sub(r"_[0-9a-f]{8}\.", ".", name)]
        self.outputs = after

        has_failed = any(file.status is Status.FAILED for file in outcome.files)
        notes = " ".join(note for series in outcome.series.values() for note in series.notes)
        if not has_failed and "this run lacks" not in notes and "beside" not in notes:
            self.run(self.top / "clean", Options())
            assert contents(self.top / "clean").items() <= after.items()
            shutil.rmtree(self.top / "clean", ignore_errors=True)
        assert not (overwrite and has_failed)
        self.only_lost_since_last_run = not has_failed and "beside" not in notes

    def run(self, output, options):
        denoiser = Denoiser(bundled())
        return run(make_plan([self.source], output, denoiser, options), denoiser)

    @invariant()
    def nothing_changes_but_by_a_rule(self):
        assert contents(self.source) == self.inputs
        assert contents(self.out) == self.outputs


TestUser = User.TestCase
TestUser.settings = settings(
    max_examples=int(os.environ.get("COIL2COIL_TEST_EXAMPLES", 15)),
    stateful_step_count=20,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking takes minutes, and a run's steps are few
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
