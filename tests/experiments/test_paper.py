import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats

from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.simulation.head_phantom import head_phantom
from experiments.paper import convergence, design, metrics, multi_contrast, reproduce
from experiments.paper.ablation_ladder import LadderMethod, Rung
from experiments.paper.budgets import CONVERGED, CPU, PAPER, SMOKE
from experiments.paper.claims import claims
from experiments.paper.convergence import Status
from experiments.paper.corpus import public_corpus
from experiments.paper.design import Design, Role
from experiments.paper.metrics import Metric
from experiments.paper.prepared_volumes import PreparedVolumes
from experiments.paper.report import report
from experiments.paper.results import CorpusRecord, Results, RunRecord
from experiments.paper.scan_figures import read_dicom
from experiments.paper.smoke_corpus import generated_corpus
from experiments.paper.trainer import train_and_score
from experiments.paper.verdicts import Comparison, Term, Verdict, overall, people_needed, t_interval

ROOT = Path(__file__).resolve().parents[2]
COMMITTED = ROOT / "experiments" / "paper" / "results_cpu.json"
STANDARD_TEST = design.Test()


def add(results, run, by_volume, test=STANDARD_TEST, metric=Metric.PSNR, hours=0):
    record = results.runs.setdefault(str(run), RunRecord({}, seconds=3600 * hours))
    record.scores.setdefault(str(test), {})[metric] = {str(n): [value] * 50 for n, value in enumerate(by_volume)}


def test_the_smoke_budget_resumes_makes_everything_and_rebuilds_it(tmp_path, monkeypatch):
    output, trained = tmp_path / "smoke", []
    stops = {Design(SMOKE).run("c2c"), Design(SMOKE).run("c2c-null", doublings=1)}

    def stop_twice(run, *rest):
        if run in stops:
            stops.remove(run)
            raise KeyboardInterrupt
        trained.append(run)
        return train_and_score(run, *rest)

    monkeypatch.setattr(reproduce, "train_and_score", stop_twice)
    for expected in ("runs are not finished", Status.RUNNING):
        with pytest.raises(KeyboardInterrupt):
            reproduce.main(["smoke", str(output)])
        assert expected in (output / "report.md").read_text()
    reproduce.main(["smoke", str(output)])
    assert len(trained) == len(set(trained))
    assert {path.stem for path in output.glob("*.png")} == {"fig2", "fig3", "fig4", "fig5", "coils"}
    assert not list(output.glob("models/*.checkpoint"))

    results = Results.load(output / "results.json")
    for doublings, steps in (0, 4), (1, 8):
        table = [results.runs[str(run.doubled(doublings))] for run in results.design.table]
        assert {(record.steps, record.slices) for record in table} == {(steps, 2)}  # two scans of 4 slices, less 3
        assert len({record.parameters for record in table}) == 3  # one network for all, but one for each SSDN
        assert all(len(record.scores[design.ON_REAL_REPEATS][Metric.STRUCTURE]) == 2 for record in table)
    assert all(one.verdict(results) is not Verdict.NOT_MEASURED for claim in claims(results).values() for one in claim)
    faster, slower = (results.runs[str(run)] for run in results.design.fine_tunings)
    assert (faster.steps, slower.rate / faster.rate) == (2, pytest.approx(0.2))
    noisy = results.slices("noisy", Metric.PSNR, STANDARD_TEST)
    assert len(noisy) == 3 and ((noisy > 8) & (noisy < 22)).all()
    assert "file_brain" not in (output / "results.json").read_text()

    reproduce.main(["report", str(tmp_path / "again"), "--data", shutil.copy(output / "results.json", tmp_path)])
    assert (tmp_path / "again" / "report.md").read_text() == (output / "report.md").read_text()
    corpus = generated_corpus(output / "generated")
    with pytest.raises(InputError, match="other settings"):
        reproduce.Experiment(replace(SMOKE, steps=5), corpus, output, 1)

    # A folder from before the published SSDN holds ours under that name.
    stored, local = json.loads((output / "results.json").read_text()), str(results.design.run("ssdn-local"))
    former = local.replace("ssdn-local", "ssdn")
    del stored["format_version"]
    (output / "results.json").write_text(json.dumps(stored | {"runs": {former: stored["runs"][local]}}))
    (output / "models" / f"{local}.onnx").replace(output / "models" / f"{former}.onnx")
    assert list(reproduce.Experiment(SMOKE, corpus, output, 1).results.runs) == [local]
    assert "published" not in load_model(output / "models" / f"{local}.onnx").info.config
    assert not (output / "models" / f"{former}.onnx").exists()

    # One epoch of the paper's own settings, on the same files.
    budget = replace(PAPER, epochs=1, batch_size=1)
    volumes = PreparedVolumes(corpus, output / "data", 1).volumes(design.STANDARD, Role.TRAIN)
    _, record = train_and_score(Design(budget).run("c2c"), budget, 1e-4, volumes, {}, tmp_path)
    assert (record.steps, round(record.parameters, -4)) == (2, 1_640_000)


def test_the_cpu_budgets_people_are_apart(data, tmp_path):
    corpus = public_corpus(data, tmp_path, [], [])
    people = {role: {source.person for source in sources} for role, sources in corpus.sources.items()}
    assert sum(map(len, people.values())) == len(set.union(*people.values()))
    assert len(people[Role.TEST]) == len(corpus.sources[Role.TEST]) == 12
    assert all({s.contrast for s in sources} >= {"T1", "T2", "FLAIR"} for sources in corpus.sources.values())
    assert [read_dicom(path).ndim for path in corpus.dicom] == [2, 2, 2]
    assert corpus.identity() == Results.load(COMMITTED).corpus.identity


def test_a_folder_that_is_not_fastmri_is_refused(tmp_path):
    with pytest.raises(InputError, match="multicoil_train"):
        reproduce.main(["paper", str(tmp_path / "out"), "--data", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_scores_count_only_the_mask():
    clean, mask = np.full((40, 40), 2.0), np.zeros((40, 40), bool)
    mask[:, :12] = True
    image = clean + np.where(np.arange(40) < 20, 0.2, 5)
    assert metrics.psnr(image, clean, mask, 2) == pytest.approx(20)
    assert metrics.ssim(image, clean, mask, 2) == pytest.approx(2 * 1.1 / (1 + 1.1**2), abs=1e-5)
    assert metrics.bias(image, clean, mask) == pytest.approx(10)


def test_the_structure_in_a_residual_is_its_correlation_with_the_true_detail():
    def detail(stack):
        return (stack - ndimage.gaussian_filter(stack, (0, 1.5, 1.5))).ravel()

    clean = head_phantom(4, 96)
    noisy, repeat = clean + np.random.default_rng(0).normal(0, 0.1, (2, *clean.shape))
    blurred, everywhere = ndimage.gaussian_filter(noisy, (0, 1, 1)), np.ones(clean.shape, bool)
    perfect, blurring, half_blurring, idle = (
        metrics.residual_structure(noisy, denoised, repeat, everywhere)
        for denoised in (clean, blurred, (blurred + noisy) / 2, noisy)
    )
    truth = np.corrcoef(detail(noisy - blurred), detail(clean))[0, 1]
    assert truth > 0.3
    assert (perfect, blurring, half_blurring, idle) == pytest.approx((0, truth, truth, 0), abs=0.03)


def test_the_interval_is_that_of_a_t_test():
    values = [0.3, 0.9, 0.4, 0.7]
    assert t_interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_the_people_needed_are_the_fewest_whose_t_test_would_decide():
    def p_value(n):
        return 2 * stats.t.sf(0.2 * np.sqrt(n), n - 1)

    needed = people_needed([-0.8, 0.2, 1.2], margin=0)  # a mean of 0.2 and a standard deviation of 1
    assert p_value(needed) < 0.05 < p_value(needed - 1)


@pytest.mark.parametrize(
    ("leads", "margin", "verdict"),
    [
        ([[1, 1.1, 0.9], [1, 1.2, 0.9]], 0, Verdict.HOLDS),
        ([[-0.2, -0.21, -0.19]], -0.3, Verdict.HOLDS),
        ([[-0.2, -0.21, -0.19]], 0, Verdict.FAILS),
        ([[3, 0.1, 0.2]], 0, Verdict.UNDECIDED),  # many slices agree, but the volumes do not
        ([[1, 1.1, 0.9], [-1, -1.1, -0.9]], 0, Verdict.UNDECIDED),  # the seeds disagree
        ([[5]], 0, Verdict.UNDECIDED),
        ([], 0, Verdict.NOT_MEASURED),
    ],
)
def test_verdicts_rest_on_volumes_and_seeds(leads, margin, verdict):
    results = Results(CPU, CorpusRecord())
    run = results.design.run
    for seed, lead in enumerate(leads):
        add(results, run("c2c", seed=seed), 30 + np.arange(len(lead)) + lead)
        add(results, run("n2v", seed=seed), 30 + np.arange(len(lead)))
    assert Comparison("", (Term(run("c2c")),), (Term(run("n2v")),), margin).verdict(results) is verdict


def test_methods_are_compared_only_at_equal_length():
    results = Results(CONVERGED, CorpusRecord())
    c2c, rival = results.design.run("c2c"), results.design.run("n2v")
    comparison = Comparison("", (Term(c2c),), (Term(rival),))
    for run, psnr in (c2c, 30), (c2c.doubled(1), 32), (c2c.doubled(2), 34), (rival, 31):
        add(results, run, [psnr, psnr])
    assert comparison.differences(results) == [[-1, -1]]
    add(results, rival.doubled(1), [31.5, 31.5])
    assert comparison.differences(results) == [[0.5, 0.5]]


def test_a_claim_needs_all_its_comparisons():
    holds, fails, undecided, absent = Verdict.HOLDS, Verdict.FAILS, Verdict.UNDECIDED, Verdict.NOT_MEASURED
    cases = [[holds, holds], [holds, undecided], [holds, absent], [absent, undecided, fails], []]
    assert list(map(overall, cases)) == [holds, undecided, absent, fails, absent]


@pytest.mark.parametrize(
    ("ssdn_gains", "hours", "status", "leading_length", "following_length"),
    [
        ([1, 0.55, 0.5], 12, Status.CONVERGED, 2, 2),  # all gain 0.5 dB each time, which moves no gap
        ([1, 1, 1, 1, 1], 12, Status.OUT_OF_HOURS, 3, 3),  # 7.5 hours, and the rest cost 2.4
        ([1, 1, 1, 1, 1], 9, Status.OUT_OF_HOURS, 3, 2),
        ([1, 1, 1, 1, 1], 1, Status.OUT_OF_HOURS, 0, 0),
    ],
)
def test_the_length_doubles_until_the_gaps_stand_still_or_the_hours_are_spent(
    ssdn_gains, hours, status, leading_length, following_length
):
    results = Results(replace(CONVERGED, core_hours=hours), CorpusRecord())
    while pending := convergence.search(results).pending:
        run = pending[0]  # one at a time, as if the command were stopped after each
        gain = sum(ssdn_gains[: run.doublings]) if run.method == "ssdn" else 0.5 * run.doublings
        is_leading = run.doubled(0) in convergence.leading_runs(results.design, 0)
        add(results, run, [30 + gain], hours=(0.1 if is_leading else 0.05) * 2**run.doublings)
    search = convergence.search(results)
    assert (search.status, search.doublings) == (status, leading_length)
    assert results.longest_common_length(convergence.following_runs(results.design, 0)) == following_length
    assert convergence.spent_core_hours(results) <= hours


def test_only_a_budget_that_adds_runs_continues_a_folder():
    assert CONVERGED.can_continue(CPU) and replace(CONVERGED, core_hours=24).can_continue(CONVERGED)
    assert not CPU.can_continue(CONVERGED) and not replace(CONVERGED, batch_size=4).can_continue(CPU)


def test_the_rate_is_chosen_on_the_validation_people():
    results = Results(PAPER, CorpusRecord())
    run = results.design.correlated("c2c-dependent", 0.5)
    for trial, value in zip(results.design.rate_trials(run), (20, 22, 21), strict=True):
        (test,) = results.design.tests(trial)
        assert (test.people, trial.method) == (Role.VALIDATION, "c2c")
        add(results, trial, [value], test)
    assert results.learning_rate(run) == PAPER.rates[1]


def test_the_fine_tuning_is_chosen_on_the_validation_person_once_the_sweep_is_whole():
    results = Results(CONVERGED, CorpusRecord())
    sweep = results.design.fine_tunings
    for number, run in enumerate(sweep):
        assert results.missing([results.chosen_fine_tuning()])
        add(results, run, [30 - abs(number - 4)], design.ON_UNSEEN_VALIDATION)
        add(results, run, [30 + number])
    assert (len(set(map(str, sweep))), results.chosen_fine_tuning()) == (9, sweep[4])


@pytest.mark.parametrize(
    ("structure", "gain", "verdict"), [(0.1, 3, Verdict.HOLDS), (0.3, 3, Verdict.FAILS), (0.1, 0.5, Verdict.FAILS)]
)
def test_the_claim_on_real_scans_needs_less_structure_and_no_much_lower_gain(structure, gain, verdict):
    results = Results(CPU, CorpusRecord())
    scores = dict.fromkeys(design.BASELINES, (0.2, 2)) | {"c2c": (structure, gain)}
    for method, values in scores.items():
        for metric, value in zip((Metric.STRUCTURE, Metric.GAIN), values, strict=True):
            add(results, results.design.run(method), [value] * 4, design.ON_REAL_REPEATS, metric)
    ninth = list(claims(results).values())[8]
    assert overall(comparison.verdict(results) for comparison in ninth) is verdict


def test_the_manuals_tables_and_verdicts_are_those_of_the_committed_results():
    results = Results.load(COMMITTED)
    assert results.budget == CPU
    (page,) = (ROOT / "docs").rglob("paper.md")
    sections = report(results).split("\n## ")
    shown = ("Verdicts", "Table I beside", "From supervised")
    rows = [row for each in sections if each.startswith(shown) for row in each.splitlines() if row[:1] == "|"]
    assert len(rows) > 40
    assert [row for row in rows if row not in page.read_text()] == []


def test_fig_5_trains_at_full_length_only_where_there_are_many_real_scans():
    for budget, share in (CPU, 0.125), (PAPER, 1):
        assert {run.share(budget) for run in Design(budget).real} == {share}


def test_input_and_label_share_their_signal_on_each_rung(tmp_path):
    store = PreparedVolumes(generated_corpus(tmp_path / "generated"), tmp_path / "data", 1)
    scan = store.volumes(design.Noise(0.1, exact=True), Role.VALIDATION)[0].scan
    for rung in Rung:
        pair = LadderMethod(rung).example(scan, 0, np.random.default_rng(0))
        assert (pair.gain * pair.input)[pair.weight].mean() == pytest.approx(pair.label[pair.weight].mean(), rel=0.01)


def test_the_multi_contrast_comparison_finds_the_lead_of_joint_denoising_on_echoes():
    echoes = head_phantom(2, 72).T[..., None] * np.array([1, 0.9, 0.8, 0.7])
    case = multi_contrast.with_added_noise("echoes", echoes, (2, 2, 2), snr=8, are_echoes=True)
    assert case.gains((case.volumes + echoes) / 2) == pytest.approx([20 * np.log10(2)] * 4)
    outcome = multi_contrast.compare(case, load_model(threads=1))
    assert outcome.is_joint and np.mean(outcome.together) > np.mean(outcome.separately) + 1
