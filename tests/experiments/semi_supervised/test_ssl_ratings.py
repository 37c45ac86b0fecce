"""`protocol: ssl` on ratings, through its jobs."""

from dataclasses import replace

import numpy as np
import pytest

from affectflow.errors import InputError
from affectflow.experiments.registry import run_seed
from rated_corpus import add_rated_corpus, compute_lin_ccc, draw_figures
from several_corpora import Lab

OPTIONS = {"corpus": "c", "protocol": "ssl", "target": "arousal", "seeds": 2}
OPTIONS |= {"test_speakers": [1, 2, 3, 4, 5]}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab()


@pytest.mark.slow
def test_a_label_curve_with_a_source_corpus(lab):
    means = add_rated_corpus(lab).mean(axis=1)[:75]
    lab.add("lender", ["calm", "sad", "angry"], per_class=10)
    options = OPTIONS | {"labels_per_class": [6, 20], "borrow_from": "lender"}
    run = lab.run(**options)
    methods = ["supervised", "auto", "auto_unborrowed", "auto_labels_only", "all_labels"]
    assert run.scores["method"].tolist() == 4 * methods

    predictions = run.predictions.query("method == 'auto' and labels_per_class == 20")
    by_seed = [compute_lin_ccc(means, part["predicted"]) for _, part in predictions.groupby("seed")]
    scored = run.scores.query("method == 'auto' and labels_per_class == 20")["ccc"]
    assert scored.tolist() == pytest.approx(by_seed) and min(by_seed) > 0.7
    assert f"{np.mean(by_seed):.3f}" in run.report_text.partition(". ")[0]
    assert (
        "borrowing" in run.report_text.lower() and "20 rated items and borrowed" in run.report_text
    )
    assert "UAR" not in run.report_text and "class" not in run.report_text

    by_method = run.scores.query("labels_per_class == 20").groupby("method")["ccc"].mean()
    assert by_method.nunique() == 5
    gain = float(run.read_csv("tables/gains")["Gain"][0])
    assert gain == pytest.approx(by_method["auto"] - by_method["auto_labels_only"], abs=6e-4)
    assert run.read_csv("tables/borrowing")["Rated items"].tolist() == ["6", "20"]
    assert draw_figures(lab, **options) == ["answer", "methods", "labels_curve"]


@pytest.mark.parametrize("lag", [None, 3])
def test_hidden_ratings_affect_only_all_labels(lab, lag):
    add_rated_corpus(lab, per_class=30 if lag else 5, lag=lag)
    options = OPTIONS | {"labels_per_class": 5}
    data, settings = lab.load_dataset(**options), lab.prepare_task(**options).experiment
    pool = data.labels.speakers > "05"
    hidden_mask = ~pool
    hidden_mask[pool] = ~data.labels.select_rows(pool).sample_label_mask(5, 0)
    ratings = data.labels.ratings
    values = np.where(hidden_mask[:, None], 6 - ratings, ratings)
    flipped = replace(data.labels, matrix=data.labels.matrix._replace(values=values))
    first, second = (run_seed(settings, d, 0) for d in (data, replace(data, labels=flipped)))
    is_equal = first.predictions["predicted"] == second.predictions["predicted"]
    expected = {"all_labels": False, "auto": True, "auto_labels_only": True, "supervised": True}
    assert is_equal.groupby(first.predictions["method"]).all().to_dict() == expected
    # Features of neighbouring windows are unrelated here, so only the right lag can score.
    assert not lag or first.scores["ccc"].min() > 0.7


def test_a_trace_is_sampled_in_complete_spans(lab):
    add_rated_corpus(lab, per_class=25, lag=0)
    labels = lab.load_dataset(**OPTIONS, labels_per_class=5).labels
    small, large = (labels.sample_label_mask(count, seed=3) for count in (5, 8))
    # A recording has 30 s, which are three spans of 25 windows.
    assert sorted(small.reshape(-1, 25).sum(axis=1))[-6:] == [0, 25, 25, 25, 25, 25]
    assert large.sum() == 200 and large[small].all()
    with pytest.raises(InputError, match=r"rated stretches of 10 s, .* at most the 9 that"):
        lab.load_dataset(**OPTIONS)


def test_several_corpora_and_unrated_items(lab):
    add_rated_corpus(lab, "a", speakers=4)
    add_rated_corpus(lab, "b", speakers=4)
    table = lab.segments("b")
    table.loc[::2, "arousal"] = np.nan
    lab.write_segments("b", table.drop(columns=["arousal_ratings", "arousal_raters"]))
    run = lab.run(corpus=["a", "b"], protocol="ssl", target="arousal", seeds=1)
    assert run.scores["ccc"].min() > 0.6 and "no interval from 3 test speakers" in run.report_text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": "paper"}, "learn only classes: paper"),
        ({"methods": ["auto", "gan", "self_training"]}, "learn only classes: gan, self_training"),
        ({"labels_per_class": [2, 10]}, "counts rated items, and must be at least 5"),
        ({"labels_per_class": 46}, "at most the 45 that the pool has"),
    ],
)
def test_infeasible_settings_are_rejected(lab, settings, message):
    add_rated_corpus(lab)
    with pytest.raises(InputError, match=message):
        lab.load_dataset(**OPTIONS | settings)
