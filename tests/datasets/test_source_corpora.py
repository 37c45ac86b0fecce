"""The source statistics that `borrow_from` passes to `auto`, also from a stored model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from affectflow.datasets.source_corpora import (
    attach_source_corpora,
    get_lenders,
    load_source_statistics,
)
from affectflow.errors import InputError
from affectflow.learn.auto import AutoClassifier
from affectflow.model.format import Model
from affectflow.model.sources import SOURCES_FILE, read_sources
from affectflow.report.corpus import build_corpus_tables
from affectflow.storage import write_table
from affectflow.targets.ratings import to_rank_votes
from affectflow.workflow.paths import FEATURES
from several_corpora import WIDTH, Lab

SSL = {"protocol": "ssl", "seeds": 3, "labels_per_class": 2}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = Lab()
    lab.add("mine", ["angry", "sad", "happy"], half=["x", "y"])
    lab.add("big", ["W", "sadness", "Joy", "bored"], per_class=10, view="other", half=["z"])
    return lab


def load_lenders(lab, **experiment):
    task = lab.prepare_task(**experiment)
    dataset = attach_source_corpora(
        lab.load_dataset(**experiment), load_source_statistics(task.sources), task.experiment
    )
    return get_lenders(dataset, dataset.labels.classes, ["v"])


def test_a_source_corpus_contributes_all_items_and_classes_only_maps_names(lab):
    selection = {"classes": {"angry": "w", "happy": []}, "where": {"half": "x"}}
    (lender,) = load_lenders(lab, corpus="mine", borrow_from="big", **selection)
    # Its classes are bored, Joy, sadness and W.
    assert list(lender.classes) == [-1, 1, -1, 0]
    assert lender.loans[0].class_sizes.sum() == 240


def test_ratings_are_lent_as_low_and_high_but_match_no_other_target(lab):
    votes = to_rank_votes(np.array([5, np.nan, 1, 2, 9]))
    assert votes[:, 1].tolist() == [5 / 8, 0, 1 / 8, 3 / 8, 7 / 8] and not votes[1].any()
    lab.add("rated", [None, None], valence=np.linspace(1, 5, 7))
    lab.add("levels", ["low", "high"])
    (lender,) = load_lenders(lab, corpus="levels", borrow_from="rated")
    assert list(lender.classes) == [-1, -1]
    assert lender.loans[0].class_sizes.tolist() == pytest.approx([24, 24])


def test_a_lender_adds_its_ratings_of_the_borrowers_target(lab):
    lab.add("rated", ["angry", "sad"], per_class=10, stress=np.arange(101))
    lab.corpora["rated"]["scales"] = {"stress": [0, 100]}
    lab.add("levels", ["x", "y"], stress=["low", "high"])
    lenders = load_lenders(lab, corpus="levels", target="Stress", borrow_from="rated")
    assert [list(lender.classes) for lender in lenders] == [[-1, -1], [1, 0]]


@pytest.mark.parametrize(("target_type", "class_count"), [(None, 18), ("ratings", 2)])
def test_integer_codes_have_one_type_in_experiment_report_and_borrower(
    lab, target_type, class_count
):
    for name in ("coded", "borrower"):
        lab.add(name, ["angry", "sad"], per_class=9, valence=np.arange(18))
    options = {"target": "valence", "target_type": target_type}
    dataset = lab.load_dataset(corpus="coded", **options)
    assert len(dataset.labels.classes) == class_count
    target_types = {"valence": target_type and dataset.labels.target_type}
    (table,) = build_corpus_tables(lab.segments("coded"), dataset.corpus, target_types, {}, [])
    assert (table.name, len(table.frame)) == (("ratings", 1) if target_type else ("classes", 18))
    _, lender = load_lenders(lab, corpus="borrower", borrow_from="coded", **options)
    assert len(lender.classes) == class_count


@pytest.mark.slow
@pytest.mark.parametrize("per_class", [1, 3])
def test_one_speaker_with_few_incomplete_items_still_gives_a_model(lab, per_class):
    lab.add("tiny", ["angry", "sad"], per_class=per_class, speakers=1)
    lab.write_features("tiny", lab.read_features("tiny").assign(f5=np.nan, f6=1.0))
    lab.run("kept", corpus="tiny")
    if per_class == 1:
        with pytest.raises(InputError, match="kept lends none"):
            lab.prepare_task(corpus="mine", borrow_from="kept")
    else:
        assert lab.run(corpus="mine", borrow_from="kept").scores["uar"][0] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment",
    [{}, SSL, {"protocol": "soft_labels", "seeds": 1, "folds": 3, "methods": ["auto"]}],
    ids=["train", "ssl", "soft_labels"],
)
def test_auto_borrows_and_its_control_is_auto_without_lenders(lab, monkeypatch, experiment):
    if "folds" in experiment:
        table = lab.segments("mine")
        lab.write_segments(
            "mine", table.join(3 * pd.get_dummies(table["label"], "votes", dtype=float))
        )
    unborrowed = lab.run("plain", corpus="mine", **experiment)
    lender_counts, fit = [], AutoClassifier.fit

    def spy(self, X, y, groups, copies=None, lenders=()):
        lender_counts.append(len(lenders))
        return fit(self, X, y, groups, copies, lenders)

    monkeypatch.setattr(AutoClassifier, "fit", spy)
    result = lab.run(corpus="mine", borrow_from="big", **experiment)
    assert set(lender_counts) == {0, 1} and lender_counts.count(1) >= lender_counts.count(0)
    control = result.scores.query("method == 'auto_unborrowed'").drop(columns="method")
    expected = unborrowed.scores.query("method == 'auto'").drop(columns="method")
    pd.testing.assert_frame_equal(control.reset_index(drop=True), expected.reset_index(drop=True))
    assert "orrowing h" in result.report_text and "orrowing" not in unborrowed.report_text


@pytest.mark.slow
@pytest.mark.parametrize("experiment", [{}, SSL], ids=["train", "ssl"])
def test_nothing_is_claimed_on_noise(lab, experiment):
    lab.add("noise", ["angry", "sad", "happy"], speakers=15, distance=0)
    text = lab.run(corpus="noise", borrow_from="big", **experiment).report_text
    assert "not clear whether borrowing helped" in text


@pytest.mark.slow
def test_a_stored_model_gives_the_source_statistics_of_its_corpora(lab):
    lab.add("third", ["angry", "calm"])
    lab.run("kept", corpus="big", borrow_from="third")
    direct = lab.run(corpus="mine", borrow_from=["big", "third"], **SSL)
    from_model = lab.run(corpus="mine", borrow_from=["kept/model", "third"], **SSL)
    pd.testing.assert_frame_equal(direct.scores, from_model.scores)
    assert len(load_lenders(lab, corpus="mine", borrow_from=["kept", "third"])) == 2


@pytest.mark.slow
def test_a_stored_model_cannot_lend_to_its_training_or_source_corpora(lab):
    lab.add("third", ["angry", "sad"])
    lab.run("kept", corpus="big", borrow_from="mine")
    lab.run("later", corpus="third", borrow_from="kept")
    lab.add("fresh", ["angry", "sad"])
    for roles in ({"corpus": "big"}, {"corpus": "mine"}, {"corpus": "fresh", "test_on": "mine"}):
        with pytest.raises(InputError, match="among those that later learnt from"):
            lab.prepare_task(borrow_from="later", **roles)


@pytest.mark.slow
def test_a_speaker_who_occurs_in_a_lender_is_dropped(lab):
    lab.copy_row("big", 7, "mine", 13)
    result = lab.run(corpus="mine", borrow_from="big")
    assert (
        "02" not in set(result.read_csv("split")["speaker"])
        and len(result.read_csv("labels")) == 60
    )
    assert "clip0013, which is clip0007 there" in result.report_text


@pytest.mark.slow
def test_source_statistics_contain_no_item_and_predict_does_not_need_them(lab):
    lab.write_segments("big", lab.segments("big").assign(label=lambda t: ["odd", *t["label"][1:]]))
    lab.run(corpus="mine", borrow_from="big")
    path = Path("e/model", SOURCES_FILE)
    assert [len(source.metadata.classes) for source in read_sources(path)] == [3, 4]
    assert b"clip0" not in path.read_bytes() and b".csv" not in path.read_bytes()
    assert all(
        240 not in array.shape for key, array in load_file(path).items() if "marks" not in key
    )

    path.write_bytes(path.read_bytes()[:100])
    assert len(Model.load("e/model").predict_table(np.zeros((2, WIDTH)))) == 2
    with pytest.raises(InputError, match="is damaged"):
        lab.prepare_task(corpus="big", borrow_from="e/model")


def test_a_model_without_source_statistics_is_rejected(lab):
    model_path = Path(__file__).parents[1] / "format_1/model"
    with pytest.raises(InputError, match=r"nothing to lend.*Train it again"):
        lab.prepare_task(corpus="mine", borrow_from=str(model_path))


@pytest.mark.slow
def test_a_model_of_other_views_is_rejected_before_anything_is_extracted(lab):
    lab.run("kept", corpus="big")
    lab.corpora["mine"]["views"] = {"v": {"extractor": "compare"}}
    with pytest.raises(InputError, match=r"kept lends none.*It has table \(recorded\)"):
        lab.prepare_task(corpus="mine", borrow_from="kept")


def test_a_lender_with_other_features_is_rejected(lab):
    lab.write_features("big", lab.read_features("big").rename(columns={"f0": "pitch"}))
    with pytest.raises(InputError, match=r"big has none of the experiment's views.*'f0'"):
        load_lenders(lab, corpus="mine", borrow_from="big")


def test_a_lenders_columns_may_come_in_any_order(lab):
    (before,) = load_lenders(lab, corpus="mine", borrow_from="big")
    lab.write_features("big", lab.read_features("big").iloc[:, ::-1])
    (after,) = load_lenders(lab, corpus="mine", borrow_from="big")
    for field in ("class_means", "class_sizes"):
        expected_values, actual_values = (
            getattr(lender.loans[0], field) for lender in (before, after)
        )
        np.testing.assert_allclose(expected_values, actual_values, atol=1e-4)


def add_table(lab, corpus, view, values):
    """A second table, whose columns are named like the first's."""
    (settings,) = lab.corpora[corpus]["views"].values()
    table = lab.read_features(corpus)
    table.iloc[:, :WIDTH] = values(table.iloc[:, :WIDTH].to_numpy())
    write_table(table, Path(FEATURES.format(corpus=corpus, view=view)), {"settings": settings})
    lab.corpora[corpus]["views"] |= {view: settings}


@pytest.mark.slow
@pytest.mark.parametrize("lender", ["both", "kept"])
def test_tables_with_the_same_column_names_lend_to_views_of_the_same_name(lab, lender):
    lab.add("both", ["angry", "sad"])
    for corpus in ("mine", "both"):
        add_table(lab, corpus, "text", np.negative)
    lab.run("kept", corpus="both")
    task = lab.prepare_task(corpus="mine", borrow_from=lender)
    dataset = attach_source_corpora(
        lab.load_dataset(corpus="mine"), load_source_statistics(task.sources), task.experiment
    )
    loans = dataset.source_corpora[0].statistics
    np.testing.assert_allclose(loans["text"].class_means, -loans["v"].class_means, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("lender", "name"), [("one", "one"), ("kept", "one in kept")])
def test_the_report_names_a_view_that_is_not_lent(lab, lender, name):
    lab.add("one", ["angry", "sad"])
    lab.run("kept", corpus="one")
    assert "lends" not in lab.run(corpus="mine", borrow_from=lender).report_text
    add_table(lab, "mine", "text", lambda values: 100 * values)
    assert (
        f"{name} lends only v: for 'text'" in lab.run(corpus="mine", borrow_from=lender).report_text
    )
    assert list(lab.load_dataset(corpus=["mine", "one"]).views) == ["v"]


@pytest.mark.slow
def test_format_1_source_statistics_are_used_but_only_their_fingerprints_stored(lab):
    frozen = Path(__file__).parents[1] / "format_3/classes"
    # `Lab` seeds corpora by position, so the first two hold the rows of the frozen model.
    lab.add("third", ["angry", "sad", "happy"])
    assert len(load_lenders(lab, corpus="third", borrow_from=str(frozen))) == 2
    lab.run(corpus="third", borrow_from=str(frozen))
    current, *inherited = read_sources(Path("e/model", SOURCES_FILE))
    assert current.statistics and not any(source.statistics for source in inherited)
    assert [len(source.fingerprints.digests) for source in inherited] == [36, 54]


def test_labels_in_another_column_are_reported(lab, capsys):
    lab.add("odd", [None, None], mood=["angry", "sad"])
    lab.prepare_task(corpus="odd", borrow_from="mine")
    assert "odd has no labels in 'label'. If another column" in capsys.readouterr().out
