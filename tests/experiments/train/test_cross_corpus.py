"""`test_on`, leave-one-corpus-out evaluation, and the first estimate for an unlabelled corpus."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from affectflow.errors import InputError
from affectflow.experiments.train.classification import ClassifierTrainer
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.model.format import WEIGHTS_FILE, Model
from several_corpora import WIDTH

pytestmark = pytest.mark.slow

CLASSES = ["angry", "sad", "happy"]
# A domain shift in the direction of the class `angry`.
SHIFT = 5 * np.eye(WIDTH)[0]


@pytest.fixture(autouse=True)
def add_corpora(lab):
    lab.add("a", CLASSES)
    lab.add("b", CLASSES)
    lab.add("shifted", ["Anger", "Sadness", "joy", "bored"], shift=SHIFT)


def read_corpus_scores(run):
    table = run.read_csv("tables/corpora").set_index("Trained on")
    return table.map(lambda cell: float(cell.split()[0]))


def test_the_stored_model_is_scored_on_the_matching_classes(lab):
    run = lab.run(corpus="a", test_on="shifted", prior="balanced")
    main, stored, adapted = (row for _, row in run.scores.query("prior == 'balanced'").iterrows())
    assert main.name == 0 and pd.isna(main["tested_on"]) and not main["adapted"]
    assert (stored["tested_on"], stored["adapted"], adapted["adapted"]) == ("shifted", False, True)
    X = lab.read_features("shifted")[lab.segments("shifted")["label"] != "bored"].drop(
        columns="segment"
    )
    y_pred = Model.load("e").predict_table(X.to_numpy())["label"]
    assert stored["uar"] == pytest.approx(balanced_accuracy_score(CLASSES * 24, y_pred))
    assert stored["uar_low"] < stored["uar"] < stored["uar_high"]
    assert adapted["uar"] > max(0.8, stored["uar"] + 0.15) and "clear gain" in run.report_text


def test_a_test_corpus_changes_no_weight_and_its_labels_no_prediction(lab):
    lab.run("plain", corpus=["a", "b"])
    original = lab.run(corpus=["a", "b"], test_on="shifted")
    assert len({Path(name, "model", WEIGHTS_FILE).read_bytes() for name in ("plain", "e")}) == 1
    lab.write_segments("shifted", lab.segments("shifted").replace({"Anger": "joy", "joy": "Anger"}))
    swapped = lab.run(corpus=["a", "b"], test_on="shifted")
    pd.testing.assert_frame_equal(original.predictions, swapped.predictions)
    assert swapped.scores["uar"].iloc[-1] < 0.45


def test_adaptation_gets_no_verdict_on_noise(lab):
    lab.add("noise", CLASSES, distance=0, shift=SHIFT)
    text = lab.run(corpus="a", test_on="noise").report_text
    assert "may be guessing" in text and "no clear change" in text


def test_chance_on_a_test_corpus_depends_on_its_own_classes(lab):
    lab.add("two", CLASSES[:2], distance=0, shift=20 * np.eye(WIDTH)[0], speakers=40)
    run = lab.run(corpus="a", test_on="two")
    assert run.scores.query("tested_on == 'two'")["uar"].iloc[0] == 0.5
    assert "its classes gives 50.0%" in run.report_text and "may be guessing" in run.report_text


def test_each_row_of_the_corpus_table_is_trained_on_its_corpus_alone(lab):
    lab.add("rotated", ["sad", "happy", "angry"])
    scores = read_corpus_scores(lab.run(corpus=["a", "rotated"], test_on="b"))
    assert list(scores) == ["a", "rotated", "b"]
    assert min(*scores.loc["a", ["a", "b"]], scores.loc["rotated", "rotated"]) > 80
    assert max(*scores.loc["rotated", ["a", "b"]], scores.loc["a", "rotated"]) < 15
    assert scores.loc["all others", "a"] == scores.loc["rotated", "a"]


def test_the_diagonal_of_the_corpus_table_is_cross_validated(lab):
    lab.add("noise", CLASSES, per_class=1, distance=0)
    assert read_corpus_scores(lab.run(corpus=["a", "noise"])).loc["noise", "noise"] < 65


def test_joining_and_borrowing_give_one_first_estimate_without_training_on_it(lab):
    lab.add("new", [None] * 3, shift=SHIFT)
    lab.write_segments("new", lab.segments("new").drop(columns="label"))
    joined = lab.run("joined", corpus=["a", "b", "new"], label_next=5)
    borrowed = lab.run(corpus="new", borrow_from=["a", "b"], label_next=5)
    labels = joined.read_csv("labels")
    pd.testing.assert_frame_equal(labels, borrowed.read_csv("labels"))
    assert labels["segment"].tolist() == lab.segments("new")["segment"].tolist()
    assert (labels["label"] == CLASSES * 24).mean() > 0.8
    assert joined.read_csv("next")["corpus"].tolist() == ["new"] * 5
    pd.testing.assert_frame_equal(joined.scores, lab.run("plain", corpus=["a", "b"]).scores)
    for phrase in ("not for yours", "drop between corpora", "too sure"):
        assert phrase in joined.report_text


def test_adaptation_to_a_few_similar_items_keeps_the_logit_scale(lab):
    trainer = ClassifierTrainer(lab.load_dataset(corpus="a"), TrainExperiment(corpus="a"))
    X, original = np.random.default_rng(0).normal(1, 0.1, (5, WIDTH)), trainer.full_predictor
    X, test = X.astype("f4"), trainer.target.select_rows(np.arange(5))
    before = original.compute_logits(X)
    after = trainer.adapt_predictor(original, test, X).compute_logits(X)
    np.testing.assert_allclose(after - after[0], before - before[0], atol=1e-5)


@pytest.mark.parametrize("corpora", [["a", "b"], ["b", "a"]])
def test_the_model_takes_the_segmentation_of_long_recordings_in_any_order(lab, corpora):
    lab.corpora["b"]["segmentation"] = "vad"
    lab.run(corpus=corpora, folds=2)
    assert Model.load("e").description.segmentation == "vad"


def test_a_first_estimate_stores_no_kernel_of_a_source_corpus_with_votes(lab):
    table = lab.segments("a")
    lab.write_segments("a", table.join(3 * pd.get_dummies(table["label"], "votes", dtype=float)))
    lab.add("new", [None] * 3)
    lab.run(corpus="new", borrow_from="a", folds=2)
    assert Model.load("e").kernel is None


@pytest.mark.parametrize("classes", [None, ["angry", "sad"]])
def test_a_first_estimate_only_borrows_from_a_corpus_of_other_classes(lab, classes):
    lab.add("new", [None] * 3)
    lab.add("unrelated", ["tired", "awake"])
    run = lab.run(corpus="new", borrow_from=["unrelated", "a", "b"], classes=classes, folds=2)
    assert set(run.published["corpus"]) == {"a", "b"}
    assert "auto_unborrowed" in set(run.scores["method"])


def test_one_source_corpus_is_not_left_out_and_a_stored_model_gives_no_first_estimate(lab):
    lab.add("new", [None] * 3)
    assert "second labelled corpus" in lab.run(corpus="new", borrow_from="a").report_text
    with pytest.raises(InputError, match="affectflow predict"):
        lab.prepare_task("other", corpus="new", borrow_from="e/model")


def test_published_predictions_have_the_ids_of_their_own_corpus(lab):
    lab.add("t", CLASSES[::-1])
    run = lab.run(corpus=["a", "b"], test_on="t", groups="corpus", folds=2)
    y_true = pd.concat({name: lab.segments(name).set_index("segment")["label"] for name in "abt"})
    keys = pd.MultiIndex.from_frame(run.published[["corpus", "segment"]].astype(str))
    assert run.published["given"].tolist() == y_true[keys].tolist()
    assert set(run.published.query("tested_on == 't'")["corpus"]) == {"t"}
    assert run.read_csv("tables/groups")["Group"].tolist() == ["a", "b"]
