"""Reproduce the paper's tables and figures. The same command resumes. See docs/paper.md."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import joblib

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from experiments.paper import corpus as corpora
from experiments.paper.budgets import BUDGETS, Budget
from experiments.paper.charts import draw_charts
from experiments.paper.design import STANDARD, Noise, Run, Test
from experiments.paper.pictures import draw_figure_2, draw_figure_5, read_dicom
from experiments.paper.results import Results
from experiments.paper.scoring import UNTRAINED, score
from experiments.paper.smoke_corpus import generated
from experiments.paper.tables import report
from experiments.paper.trainer import execute
from experiments.paper.volumes import Store


def commit() -> str:
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    found = subprocess.run(command, capture_output=True, text=True).stdout.strip() if shutil.which("git") else ""
    return found or "unknown"


def open_results(path: Path, budget: Budget, corpus: corpora.Corpus) -> Results:
    """People are numbered, so that the file names nobody."""
    tested = corpus.sources["test"]
    people = list(dict.fromkeys(source.person for source in tested))
    volumes = {str(n): {"contrast": s.contrast, "person": people.index(s.person)} for n, s in enumerate(tested)}
    fresh = Results(budget, {"identity": corpus.identity(), "about": corpus.about, "volumes": volumes})
    results = Results.load(path) if path.exists() else fresh
    if (results.budget, results.corpus) != (fresh.budget, fresh.corpus):
        raise InputError(f"{path} is from other settings or data; choose another output folder")
    return results


def run_stage(runs: list[Run], results: Results, store: Store, output: Path, version: str) -> None:
    noise, design = runs[0].noise, results.design
    volumes = store.volumes(noise, "train")
    tests = dict.fromkeys(test for run in runs for test in design.tests(run))
    scored = {test: store.volumes(test.noise, test.people) for test in tests}
    if noise:
        facts = {name: [volume.facts[name] for volume in volumes] for name in volumes[0].facts}
        results.data[str(noise)] = {name: [min(values), max(values)] for name, values in facts.items()}
    for name in UNTRAINED.keys() - results.runs.keys() if Test() in scored else ():
        results.runs[name] = {
            "commit": version,
            "scores": {str(Test()): score(scored[Test()], UNTRAINED[name], Test())},
        }
    jobs = [
        joblib.delayed(execute)(
            run,
            results.budget,
            run.trial_rate or results.best_rate(run),
            volumes,
            {test: scored[test] for test in design.tests(run)},
            output / "models",
        )
        for run in runs
    ]
    everything = [run for stage in design.stages() for run in stage]
    for run, entry in joblib.Parallel(store.jobs, batch_size=1, return_as="generator_unordered")(jobs):
        results.runs[str(run)] = entry | {"commit": version}
        results.save(output / "results.json")
        print(f"trained {run} in {entry['seconds']:.0f} s; {len(results.missing(everything))} runs left", flush=True)


def reproduce(budget: Budget, corpus: corpora.Corpus, output: Path, jobs: int) -> Results:
    if not corpus.dicom:
        raise InputError("Fig. 5 needs real images; give a few DICOM files with --dicom")
    images = [read_dicom(path) for path in corpus.dicom]
    results, version = open_results(output / "results.json", budget, corpus), commit()
    design, store = results.design, Store(corpus, output / "data", jobs)
    for stage in design.stages():
        if pending := results.missing(stage):
            run_stage(pending, results, store, output, version)
        if stage[0].noise != STANDARD:  # no later stage needs these, and they are large
            store.drop(stage[0].noise)
    draw_figure_2(design, store.volumes(Noise(), "test"), output / "models", output / "fig2.png")
    if not budget.only_table:
        draw_figure_5(design, images, output / "models", output / "fig5.png")
    return results


def write_report(results: Results, output: Path) -> None:
    if missing := results.missing([run for stage in results.design.stages() for run in stage]):
        raise InputError(f"{len(missing)} runs are not finished; repeat the command that began them")
    draw_charts(results, output)
    with atomic_write(output / "report.md") as stream:
        stream.write(report(results).encode())
    print(f"Wrote {output / 'report.md'} and the figures beside it")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budget", choices=[*BUDGETS, "report"], help="report rebuilds the tables and charts")
    parser.add_argument("output", type=Path, help="the folder to write")
    parser.add_argument("--data", type=Path, help="cpu, gpu: the public scans; paper: fastMRI; report: a results.json")
    parser.add_argument("--dicom", type=Path, nargs="+", default=[], help="files for Fig. 5")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    options = parser.parse_args(arguments)
    name, output, data = options.budget, options.output, options.data
    if options.jobs < 1 or (data is None) != (name == "smoke"):
        raise InputError("--jobs must be 1 or more, and all but smoke need --data")
    if name == "report":
        return write_report(Results.load(data), output)
    if name == "smoke":
        corpus = generated(output / "generated")
    else:
        corpus = (
            corpora.fastmri(data, options.dicom) if name == "paper" else corpora.anatomy(data, output, options.dicom)
        )
    write_report(reproduce(BUDGETS[name], corpus, output, options.jobs), output)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
