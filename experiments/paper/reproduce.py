"""Reproduce the paper's tables and figures. The same command resumes. See docs/concepts/paper.md."""

import argparse
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import joblib

from benchmarks.data_folder import DATA
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from experiments.paper import convergence
from experiments.paper.budgets import BUDGETS, PAPER, SMOKE, Budget
from experiments.paper.charts import draw_charts
from experiments.paper.corpus import Corpus, fastmri_corpus, public_corpus
from experiments.paper.design import METHODS, ON_REAL_REPEATS, STANDARD, UNSEEN_CONTRAST, Role, Run, Test
from experiments.paper.prepared_volumes import PreparedVolumes, Volume
from experiments.paper.real_repeats import RealRepeats
from experiments.paper.report import report
from experiments.paper.results import CorpusRecord, Results, RunRecord, TestVolume, name_since_format_2
from experiments.paper.scan_figures import draw_figure_2, draw_figure_5, read_dicom
from experiments.paper.scoring import UNTRAINED, score
from experiments.paper.smoke_corpus import generated_corpus
from experiments.paper.trainer import checkpoint_file, model_file, train_and_score

REPORT_ONLY = "report"


class Experiment:
    """One budget's runs in one output folder.

    `results.json` is rewritten as each run ends, and `report.md` as each run of Table I does, at any length.

    Args:
        jobs: The number of runs that train side by side.
    """

    def __init__(self, budget: Budget, corpus: Corpus, output: Path, jobs: int) -> None:
        if not corpus.dicom:
            raise InputError("Fig. 5 needs real images; give a few DICOM files with --dicom")
        if budget.transfer_rates and all(one.contrast != UNSEEN_CONTRAST for one in corpus.sources[Role.VALIDATION]):
            raise InputError(f"the transfer-learning sweep needs a validation volume of the contrast {UNSEEN_CONTRAST}")
        self.dicom_images = [read_dicom(path) for path in corpus.dicom]
        self.corpus = corpus
        self.output = output
        self.models = output / "models"
        self.jobs = jobs
        self.commit = _describe_commit()
        self.store = PreparedVolumes(corpus, output / "data", jobs)
        self.real_repeats = RealRepeats(corpus.repeats)
        self.results = self._open_results(budget)

    def run(self) -> Results:
        """Train and score whatever is still missing, and draw the figures that show scans."""
        design = self.results.design
        self._score_real_repeats()
        for stage in design.stages():
            self._train(self.results.missing(stage))
            if stage[0].noise != STANDARD:  # No later stage needs these volumes, and they are large.
                self.store.drop(stage[0].noise)
        while self.results.budget.max_doublings and (pending := convergence.search(self.results).pending):
            self._train(pending)
        draw_figure_2(design, self.store.volumes(STANDARD, Role.TEST), self.models, self.output / "fig2.png")
        if not self.results.budget.only_table:
            draw_figure_5(design, self.dicom_images, self.models, self.output / "fig5.png")
        return self.results

    def _open_results(self, budget: Budget) -> Results:
        """Read the folder's results if it has any, and raise InputError unless this budget can go on from them."""
        tested = self.corpus.sources[Role.TEST]
        people = list(dict.fromkeys(source.person for source in tested))  # The file numbers them, and names nobody.
        volumes = {str(n): TestVolume(source.contrast, people.index(source.person)) for n, source in enumerate(tested)}
        corpus = CorpusRecord(self.corpus.identity(), self.corpus.about, volumes)
        path = self.output / "results.json"
        if not path.exists():
            return Results(budget, corpus)
        stored = Results.load(path)
        if not budget.can_continue(stored.budget) or stored.corpus != corpus:
            raise InputError(f"{path} is from other settings or data; choose another output folder")
        if stored.format_version == 1:
            for file in list(self.models.glob("*")):
                file.rename(file.with_name(name_since_format_2(file.name)))
        results = Results(budget, corpus, stored.data, stored.runs)
        results.save(path)
        return results

    def _train(self, runs: list[Run]) -> None:
        """Train and score runs that share their training data."""
        if not runs:
            return
        results, design = self.results, self.results.design
        noise = runs[0].noise
        volumes = self.store.volumes(noise, Role.TRAIN)
        tests = dict.fromkeys(test for run in runs for test in design.tests(run))
        tested = {test: self.store.volumes(test.noise, test.people) for test in tests}
        if noise:
            results.data[str(noise)] = _ranges_of_facts(volumes)
        for name, denoise in UNTRAINED.items():
            if Test() in tested and name not in results.runs:
                results.runs[name] = RunRecord({str(Test()): score(tested[Test()], denoise, Test())}, self.commit)
        jobs = []
        for run in runs:
            own_tests = {test: tested[test] for test in design.tests(run)}
            arguments = run, results.budget, results.learning_rate(run), volumes, own_tests, self.models
            jobs.append(joblib.delayed(train_and_score)(*arguments))
        for run, record in joblib.Parallel(self.jobs, batch_size=1, return_as="generator_unordered")(jobs):
            record.commit = self.commit
            results.runs[str(run)] = record
            self._score_real_repeats()
            results.save(self.output / "results.json")
            checkpoint_file(self.models, run).unlink()
            if run.doubled(0) in design.table:
                write_report(results, self.output)
            print(f"trained {run} in {record.seconds:.0f} s", flush=True)

    def _score_real_repeats(self) -> None:
        """Score on the real repeats each model of Table I, at any length, that has not been scored on them yet."""
        if not self.corpus.repeats:
            return
        design = self.results.design
        lengths = range(self.results.budget.max_doublings + 1)
        for run in (design.run(method, doublings=doublings) for method in METHODS for doublings in lengths):
            record = self.results.runs.get(str(run))
            if record and ON_REAL_REPEATS not in record.scores:
                record.scores[ON_REAL_REPEATS] = self.real_repeats.score(model_file(self.models, run))
                self.results.save(self.output / "results.json")


def _ranges_of_facts(volumes: list[Volume]) -> dict[str, tuple[float, float]]:
    """Return the lowest and the highest value of each simulation fact over the volumes."""
    facts = [asdict(volume.facts) for volume in volumes]
    return {name: (min(one[name] for one in facts), max(one[name] for one in facts)) for name in facts[0]}


def _describe_commit() -> str:
    if not shutil.which("git"):
        return "unknown"
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"


def write_report(results: Results, output: Path) -> None:
    with atomic_write(output / "report.md") as stream:
        stream.write(report(results).encode())


def _corpus(budget: Budget, options: argparse.Namespace) -> Corpus:
    if budget is SMOKE:
        return generated_corpus(options.output / "generated")
    if budget is PAPER:
        return fastmri_corpus(options.data, options.dicom, options.repeats)
    return public_corpus(options.data or DATA, options.output, options.dicom, options.repeats)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budget", choices=[*BUDGETS, REPORT_ONLY], help="report rebuilds the tables and charts")
    parser.add_argument("output", type=Path, help="the folder to write")
    parser.add_argument("--data", type=Path, help="fastMRI for paper, or a results.json for report")
    parser.add_argument("--dicom", type=Path, nargs="+", default=[], help="files for Fig. 5")
    parser.add_argument("--repeats", type=Path, nargs="+", default=[], help="4D files of repeats, one for each person")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        raise InputError("--jobs must be 1 or more")
    if options.budget in (PAPER.name, REPORT_ONLY) and not options.data:
        raise InputError(f"{options.budget} needs --data")
    if options.budget == SMOKE.name and (options.data or options.dicom or options.repeats):
        raise InputError("smoke generates its own data; leave out --data, --dicom and --repeats")
    if options.budget == REPORT_ONLY:
        results = Results.load(options.data)
    else:
        budget = BUDGETS[options.budget]
        results = Experiment(budget, _corpus(budget, options), options.output, options.jobs).run()
    draw_charts(results, options.output)
    write_report(results, options.output)
    print(f"Wrote {options.output / 'report.md'} and the figures beside it")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
