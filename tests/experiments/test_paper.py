import json
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from coil2coil.errors import InputError

FOLDER = Path(__file__).resolve().parents[2] / "experiments" / "paper"


@pytest.fixture(scope="module")
def paper():
    return SimpleNamespace(
        **{path.stem: import_module(f"experiments.paper.{path.stem}") for path in FOLDER.glob("*.py")}
    )


def test_the_smoke_budget_resumes_makes_everything_and_rebuilds_it(paper, tmp_path, monkeypatch):
    output, trained, execute = tmp_path / "smoke", [], paper.reproduce.execute

    def stop_once(run, *rest):
        trained.append(run)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return execute(run, *rest)

    monkeypatch.setattr(paper.reproduce, "execute", stop_once)
    with pytest.raises(KeyboardInterrupt):
        paper.reproduce.main(["smoke", str(output)])
    with pytest.raises(InputError, match="not finished"):
        paper.reproduce.main(["report", str(tmp_path / "early"), "--data", str(output / "results.json")])
    paper.reproduce.main(["smoke", str(output)])
    assert len(trained) == len(set(trained)) + 1
    assert {path.stem for path in output.glob("*.png")} == {"fig2", "fig3", "fig4", "fig5", "coils"}

    results = paper.results.Results.load(output / "results.json")
    table = [results.runs[str(run)] for run in results.design.table]
    assert {(entry["steps"], entry["slices"]) for entry in table} == {(4, 2)}  # two scans of four slices, less three
    assert len({entry["parameters"] for entry in table}) == 2
    noisy = results.slices("noisy", "pSNR", paper.design.Test())
    assert len(noisy) == 3 and ((noisy > 8) & (noisy < 22)).all()
    assert "file_brain" not in json.dumps(results.corpus)

    paper.reproduce.main(["report", str(tmp_path / "again"), "--data", shutil.copy(output / "results.json", tmp_path)])
    assert (tmp_path / "again" / "report.md").read_text() == (output / "report.md").read_text()
    corpus = paper.smoke_corpus.generated(output / "generated")
    with pytest.raises(InputError, match="other settings"):
        paper.reproduce.reproduce(replace(results.budget, steps=5), corpus, output, 1)

    # One epoch of the paper's own recipe, on the same files.
    budget = replace(paper.budgets.PAPER, epochs=1, batch_size=1)
    volumes = paper.volumes.Store(corpus, output / "data", 1).volumes(paper.design.STANDARD, "train")
    _, entry = execute(paper.design.Design(budget).run("c2c"), budget, 1e-4, volumes, {}, tmp_path)
    assert (entry["steps"], round(entry["parameters"], -4)) == (2, 1_640_000)


def test_the_cpu_budgets_people_are_apart(paper, data, tmp_path):
    corpus = paper.corpus.anatomy(data, tmp_path, [])
    people = [{source.person for source in sources} for sources in corpus.sources.values()]
    assert sum(map(len, people)) == len(set.union(*people))
    assert len(people[2]) == len(corpus.sources["test"]) == 12
    assert all({s.contrast for s in sources} >= {"T1", "T2", "FLAIR"} for sources in corpus.sources.values())
    assert [paper.pictures.read_dicom(path).ndim for path in corpus.dicom] == [2, 2, 2]


def test_a_folder_that_is_not_fastmri_is_refused(paper, tmp_path):
    with pytest.raises(InputError, match="multicoil_train"):
        paper.reproduce.main(["paper", str(tmp_path / "out"), "--data", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_scores_count_only_the_mask(paper):
    clean, mask = np.full((40, 40), 2.0), np.zeros((40, 40), bool)
    mask[:, :12] = True
    image = clean + np.where(np.arange(40) < 20, 0.2, 5)
    assert paper.scoring.psnr(image, clean, mask, 2) == pytest.approx(20)
    assert paper.scoring.ssim(image, clean, mask, 2) == pytest.approx(2 * 1.1 / (1 + 1.1**2), abs=1e-5)
    assert paper.scoring.bias(image, clean, mask, 2) == pytest.approx(10)


def test_the_interval_is_that_of_a_t_test(paper):
    values = [0.3, 0.9, 0.4, 0.7]
    assert paper.verdicts.interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("leads", "margin", "verdict"),
    [
        ([[1, 1.1, 0.9], [1, 1.2, 0.9]], 0, "holds"),
        ([[-0.2, -0.21, -0.19]], -0.3, "holds"),
        ([[-0.2, -0.21, -0.19]], 0, "does not hold"),
        ([[3, 0.1, 0.2]], 0, "not decidable"),  # many slices agree, but the volumes do not
        ([[1, 1.1, 0.9], [-1, -1.1, -0.9]], 0, "not decidable"),  # the seeds disagree
        ([[5]], 0, "not decidable"),
    ],
)
def test_verdicts_rest_on_volumes_and_seeds(paper, leads, margin, verdict):
    results = paper.results.Results(paper.budgets.CPU, {"volumes": {str(n): {"contrast": "T1"} for n in range(3)}})
    run = results.design.run
    for seed, lead in enumerate(leads):
        for name, share in ("c2c", 1), ("n2v", 0):
            scores = {str(n): [30 + n + share * value] * 50 for n, value in enumerate(lead)}
            results.runs[str(run(name, seed=seed))] = {"scores": {str(paper.design.Test()): {"pSNR": scores}}}
    comparison = paper.verdicts.Comparison("", ((run("c2c"), None),), ((run("n2v"), None),), margin)
    assert comparison.verdict(results).startswith(verdict)


def test_a_claim_needs_all_its_comparisons(paper):
    holds, fails, undecided = paper.verdicts.HOLDS, paper.verdicts.FAILS, paper.verdicts.OPEN
    cases = [[holds, holds], [holds, undecided], [holds, undecided, fails], []]
    assert list(map(paper.verdicts.overall, cases)) == [holds, undecided, fails, undecided]


def test_the_rate_is_chosen_on_the_validation_people(paper):
    results = paper.results.Results(paper.budgets.PAPER, {})
    run = results.design.correlated("c2c-dependent", 0.5)
    for trial, value in zip(results.design.search(run), (20, 22, 21), strict=True):
        (test,) = results.design.tests(trial)
        assert (test.people, trial.method) == ("validation", "c2c")
        results.runs[str(trial)] = {"scores": {str(test): {"pSNR": {"0": [value]}}}}
    assert results.best_rate(run) == results.budget.rates[1]


def test_the_manuals_tables_and_verdicts_are_those_of_the_committed_results(paper):
    results = paper.results.Results.load(FOLDER / "results_cpu.json")
    assert results.budget == paper.budgets.CPU
    page = (FOLDER.parents[1] / "docs" / "paper.md").read_text()
    sections = paper.tables.report(results).split("\n## ")
    shown = ("Verdicts", "Table I beside", "From supervised")
    rows = [row for each in sections if each.startswith(shown) for row in each.splitlines() if row[:1] == "|"]
    assert len(rows) > 40
    assert [row for row in rows if row not in page] == []


def test_fig_5_trains_at_full_length_only_where_there_are_many_real_scans(paper):
    for budget, share in (paper.budgets.CPU, 0.125), (paper.budgets.PAPER, 1):
        assert {run.share(budget) for run in paper.design.Design(budget).real} == {share}


def test_input_and_label_share_their_signal_on_each_rung(paper, tmp_path):
    store = paper.volumes.Store(paper.smoke_corpus.generated(tmp_path / "generated"), tmp_path / "data", 1)
    scan = store.volumes(paper.design.Noise(0.1, exact=True), "validation")[0].scan
    for rung in paper.ladder.RUNGS:
        pair = paper.ladder.Rung(rung).example(scan, 0, np.random.default_rng(0))
        assert (pair.gain * pair.input)[pair.weight].mean() == pytest.approx(pair.label[pair.weight].mean(), rel=0.01)
