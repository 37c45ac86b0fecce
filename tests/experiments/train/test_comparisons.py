"""Comparisons of views, learners, groups and conditions, on synthetic data."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from affectflow.datasets.dataset import ConditionSample, View
from affectflow.errors import InputError
from affectflow.evaluation.intervals import BootstrapDesign, compute_speaker_interval
from affectflow.experiments.registry import draw_figures
from affectflow.experiments.train.perturbations import find_feature_groups
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.targets.ratings import RatingTarget, to_rank_votes
from train_corpus import (
    CLASSES,
    make_blobs,
    make_labels,
    make_table_view,
    run_experiment,
    summarise,
)

ITEM_COUNT = 360
SPEAKERS = [f"s{index % 12:02}" for index in range(ITEM_COUNT)]


def make_noise(seed, width=6):
    return np.random.default_rng(seed).standard_normal((ITEM_COUNT, width))


def make_study(target_type):
    """Return a target and its views. Only the features `F0_*` of `voice` are informative."""
    y, X = make_blobs(ITEM_COUNT, distance=2.5)
    target = make_labels(y, SPEAKERS)
    if target_type == "ratings":
        ratings = X[:, :3] @ [[1], [0], [-1]] + make_noise(9, 3)
        fields = "arousal", ["low", "high"], to_rank_votes(ratings.mean(axis=1)), "manifest"
        target = RatingTarget(target.items, *fields, matrix=RatingMatrix.from_array(ratings))
    names = [f"{prefix}_{index}" for prefix in ("F0", "jitter") for index in range(3)]
    voice = View(X.astype("f4"), names, make_table_view(X).metadata)
    return target, {"hum": make_table_view(make_noise(1), "g"), "voice": voice}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target_type", "metric", "methods"),
    [("classes", "uar", ["auto", "logistic", "svm"]), ("ratings", "ccc", ["auto", "supervised"])],
)
def test_the_informative_view_and_feature_group_are_found(tmp_path, target_type, metric, methods):
    target, views = make_study(target_type)
    results = run_experiment(tmp_path, target, views, compared=True)
    scores = results.scores.drop_duplicates(["method", "views"]).set_index(["views", "method"])
    assert scores.index.tolist() == [(v, m) for v in ("hum+voice", "hum", "voice") for m in methods]
    text, tables = summarise(results)
    assert "features are voice" in text and "over hum is real" in text and "on pitch." in text
    assert tables["view_differences"]["Verdict"].tolist()[1:] == ["higher", "higher"]
    losses = tables["leaning"].query("Verdict != 'unclear'")[["Model", "View", "Descriptors"]]
    assert losses.to_numpy().tolist() == [
        ["stored", "voice", "all"],
        ["stored", "voice", "pitch"],
        ["voice alone", "voice", "pitch"],
    ]
    single_view = run_experiment(tmp_path, target, {"voice": views["voice"]}).scores.iloc[0]
    assert scores.loc[("voice", "auto"), metric] == single_view[metric]
    figures = list(draw_figures(results))
    assert figures[0].name == "benchmark" and figures[-1].name == "leaning"
    figures[0].figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.slow
def test_equally_informative_views_get_no_verdict(tmp_path):
    y = make_blobs(ITEM_COUNT)[0]
    views = {v: make_table_view(make_noise(seed) + np.eye(6)[y], v) for seed, v in enumerate("abc")}
    results = run_experiment(tmp_path, make_labels(y, SPEAKERS), views, compared=True)
    text, tables = summarise(results)
    verdicts = tables["view_differences"].query("Features != 'all together'")["Verdict"]
    assert verdicts.tolist() == ["unclear"] * 3 and "no set of features" in text


def test_several_comparisons_get_the_bonferroni_interval():
    values = np.random.default_rng(0).normal(size=8)
    totals, design = np.c_[values, np.ones(8)], BootstrapDesign(np.arange(8), comparisons=6)
    interval = compute_speaker_interval(totals, lambda sums: sums[:, 0] / sums[:, 1], None, design)
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / 6)
    assert interval[1:] == pytest.approx(expected)


@pytest.mark.parametrize("target_type", ["classes", "ratings"])
@pytest.mark.slow
def test_only_a_condition_that_removes_the_signal_is_a_loss(tmp_path, target_type):
    target, views = make_study(target_type)
    voice, rows = views["voice"].values, np.random.default_rng(0).permutation(ITEM_COUNT)[:200]
    samples = {
        "noise": ConditionSample(rows, {"voice": make_noise(2)[rows].astype("f4")}),
        "telephone": ConditionSample(rows[:180], {"voice": voice[rows[:180]]}),
    }
    results = run_experiment(tmp_path, target, views, {"voice": voice}, test_conditions=samples)
    text, tables = summarise(results)
    table = tables["conditions"].set_index("Condition")
    assert table["Verdict"][1:].to_dict() == {"noise": "lower", "telephone": "unclear"}
    assert float(table["Change"]["telephone"]) == 0 and table.iloc[-1, -1] in ("100.0", "1.000")
    assert "180 items" in text and "clear in noise." in text
    without_conditions = run_experiment(tmp_path, target, views, {"voice": voice})
    pd.testing.assert_frame_equal(results.scores, without_conditions.scores)


def test_permutation_importance_is_omitted_if_each_fold_has_one_class(tmp_path):
    y, X = make_blobs(ITEM_COUNT, distance=2.5)
    target = make_labels(y, [f"{label}-{index % 2}" for index, label in enumerate(y)])
    text, tables = summarise(run_experiment(tmp_path, target, X, folds="speakers"))
    assert "cannot tell" in text and "leaning" not in tables


def test_groups_are_sorted_and_compared_only_if_comparable(lab):
    lab.add("c", CLASSES, age=np.repeat(["9", "100", "21"], 24), site="here", none=None)
    run = lab.run(corpus="c", groups=["Age", "age", "label", "site", "none"])
    assert run.read_csv("tables/groups")["Group"].tolist()[:4] == ["9", "21", "100", "angry"]
    for phrase in ("5 speakers that", "hard to compare", "in 'site' have", "in 'none'"):
        assert run.report_text.count(phrase) == 1


@pytest.mark.parametrize(
    ("missing_labels", "expected_groups"),
    [(None, {"F", "M"}), (["x"], {"F", "M"}), ([], {"F", "M", "NA", "n/a", "-99"})],
)
def test_missing_value_markers_are_not_groups(lab, missing_labels, expected_groups):
    lab.add("c", CLASSES, sex=["F", "M", "NA", "n/a", "-99", None])
    lab.corpora["c"]["missing_labels"] = missing_labels
    groups = lab.load_dataset(corpus="c", groups="sex").labels.items["group:sex"]
    assert set(groups.dropna()) == expected_groups
    assert groups.count() == 12 * len(expected_groups)


@pytest.mark.slow
def test_published_predictions_reproduce_the_scores_of_runs_and_groups(lab):
    sexes = ["F"] * 60 + ["f "] * 12 + ["M"] * 60 + [None] * 12
    lab.add("c", CLASSES, speakers=12, distance=1, Sex=sexes)
    run = lab.run(corpus="c", groups=["sex"], compared=True)
    joined = run.published.merge(lab.segments("c")[["segment", "label", "Sex"]], on="segment")
    assert (joined["given"].astype(str) == joined["label"]).all()
    for row in run.scores.itertuples():
        table = joined[(joined["method"] == row.method) & (joined["prior"] == row.prior)]
        assert len(table) == 144 and (table["views"] == row.views).all()
        assert row.uar == pytest.approx(balanced_accuracy_score(table["label"], table["predicted"]))

    table = run.read_csv("tables/groups").set_index("Group")
    assert table["Speakers"].to_dict() == {"(not given)": "1", "F": "6", "M": "5"}
    male_rows = joined.query("method == 'auto' and prior == 'natural' and Sex == 'M'")
    expected = 100 * balanced_accuracy_score(male_rows["label"], male_rows["predicted"])
    assert table["UAR (%)"]["M"].startswith(f"{expected:.1f} (")
    with pytest.raises(InputError, match=r"groups: .*'sax'"):
        lab.run(corpus="c", groups="sax")


def count_by_group(names):
    return {group: len(indices) for group, indices in find_feature_groups(list(names)).items()}


def test_every_standard_descriptor_has_a_feature_group():
    from opensmile import FeatureSet, Smile

    # Counted from the list in Eyben et al. (2016).
    assert count_by_group(Smile(FeatureSet.eGeMAPSv02).feature_names) == {
        "timing": 6,
        "voice quality": 10,
        "pitch": 10,
        "formants": 18,
        "loudness": 11,
        "cepstrum (MFCC)": 16,
        "spectral shape": 17,
    }
    assert "other" not in count_by_group(Smile(FeatureSet.ComParE_2016).feature_names)
    counts = count_by_group(["AU01_r", "AU12_r", "AU45_c", "pitch__mean", "yaw__mean", "age"])
    assert counts == {"brows": 1, "eyes": 1, "mouth and jaw": 1, "head": 2, "other": 1}
    assert count_by_group(["pitch__mean", "f1", "f2"]) == {}


def test_every_descriptor_of_the_built_in_views_has_a_feature_group():
    from affectflow.features import compare, mocap, prosody
    from affectflow.features.face.mesh.geometry import MARKER_NAMES, MEASURE_NAMES
    from affectflow.features.face.tracking import FLOW_NAMES

    for names in (compare.NAMES, mocap.NAMES, MARKER_NAMES, MEASURE_NAMES + FLOW_NAMES):
        counts = count_by_group(f"{name}__mean" for name in names)
        assert counts and "other" not in counts
    assert list(count_by_group(prosody.NAMES)) == ["pitch", "loudness", "frequency bands"]
