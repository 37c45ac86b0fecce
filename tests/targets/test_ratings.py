"""Which columns are ratings, and which values are rejected."""

import numpy as np
import pandas as pd
import pytest

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.labels import read_target
from affectflow.errors import InputError
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.report.corpus import build_corpus_tables
from affectflow.targets.ratings import RatingTarget
from annotated import build_ratings

NAN = np.nan
CORPUS = ManifestCorpus(path="m.csv")
BY_RATER = build_ratings("mood", np.array([[1, NAN, 2], [NAN, NAN, NAN], [NAN, 4, 4]]), list("abc"))


def make_segments(cells, **extra_columns):
    columns = cells if isinstance(cells, pd.DataFrame) else pd.DataFrame({"mood": cells})
    ids = [f"clip{n}" for n in range(len(columns))]
    return columns.assign(
        segment=ids, recording="r", file="", speaker="s", start=0.0, end=1.0, **extra_columns
    )


def read_mood(table, protocol=TrainExperiment, segmentation="given", target="Mood", **settings):
    corpus = ManifestCorpus(path="m.csv", segmentation=segmentation)
    return read_target(protocol(corpus="c", target=target, **settings), table, corpus)


def test_fractions_are_ratings_in_any_notation():
    target = read_mood(make_segments(["1,5", "\N{MINUS SIGN}2", "", "NA", "3.25"]))
    np.testing.assert_array_equal(target.means, [1.5, -2, NAN, NAN, 3.25])
    assert target.labelled_mask.tolist() == [True, True, False, False, True]


def test_integers_are_classes_unless_ratings_are_requested():
    table = make_segments(["1", "2", "2.0"])
    assert read_mood(table).classes == ["1", "2"]
    assert read_mood(table, target_type="ratings").means.tolist() == [1, 2, 2]


@pytest.mark.parametrize("protocol", [TrainExperiment, SslExperiment, SoftLabelsExperiment])
def test_fractions_are_never_classes(protocol):
    with pytest.raises(InputError, match=r"fractions such as 1\.33, and those are never classes"):
        read_mood(make_segments(["1", "1.33", "1.67"]), protocol, target_type="classes")


def test_fractional_percentages_are_not_classes():
    with pytest.raises(InputError, match="never classes"):
        read_mood(make_segments(["45%", "50.5%"]))


def test_a_column_that_is_mostly_blank_is_reported_as_ratings():
    tables = build_corpus_tables(
        make_segments(["1.5", "", "", "", "2"]), CORPUS, {"mood": None}, {}, []
    )
    assert [(table.name, table.frame["Segments"][0]) for table in tables] == [("ratings", 2)]


def test_a_number_among_text_labels_is_a_class():
    assert read_mood(make_segments(["calm", "sad", "0.5"])).classes == ["0.5", "calm", "sad"]


def test_per_rater_ratings_are_kept():
    target = read_mood(make_segments(BY_RATER))
    np.testing.assert_array_equal(target.matrix.values, [[1, 2], [NAN, NAN], [4, 4]])
    assert target.matrix.raters[target.matrix.rated_mask].tolist() == [0, 2, 1, 2]
    np.testing.assert_array_equal(target.select_rows(np.array([2, 0])).means, [4, 1.5])


def test_classes_beside_ratings_are_replaced_on_request_or_for_windows():
    table = make_segments(BY_RATER.assign(mood=["low", None, "high"]), time=[0, 0.4, 0.8])
    assert not isinstance(read_mood(table), RatingTarget)
    assert read_mood(table, target_type="ratings").window_index is None
    assert read_mood(table, segmentation="windows").window_index.steps.tolist() == [0, 1, 2]
    assert not isinstance(
        read_mood(table, segmentation="windows", target_type="classes"), RatingTarget
    )


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["1.5", "2", "high"], {}, "clip2 has 'high', which is no number"),
        (["calm", "sad"], {"target_type": "ratings"}, "clip0 has 'calm'"),
        (["1.5", "5", "-99"], {}, "-99 among ratings from 1.5 to 5"),
        (["1.5", "5"], {"classes": ["1.5", "5"]}, "which have no `classes`"),
    ],
)
def test_invalid_ratings_are_rejected_with_their_cause(cells, settings, message):
    with pytest.raises(InputError, match=message):
        read_mood(make_segments(cells), **settings)


@pytest.mark.parametrize(
    ("scale", "value", "is_code"),
    [
        (range(101), -99, True),
        (range(101), -1, True),
        (range(1, 10), -9, True),
        (range(1, 8), -1, True),
        (range(1, 8), 88, True),
        (range(-3, 4), -77, True),
        (range(6), -1, False),
        (range(-7, 11), -9, False),
        (range(-80, 101), -99, False),
        (range(60), 88, False),
        ([1], -1, False),
    ],
)
def test_missing_codes_are_distinguished_from_rare_ratings(scale, value, is_code):
    table = make_segments([*np.resize(scale, 200), value])
    if is_code:
        with pytest.raises(InputError, match=f"has {value} among"):
            read_mood(table, target_type="ratings")
    else:
        assert read_mood(table, target_type="ratings").means[-1] == value


def test_99_is_a_rating_on_a_scale_to_100():
    assert read_mood(make_segments(["1.5", "60", "99"])).means.max() == 99


@pytest.mark.parametrize(
    ("first_values", "second_values", "is_same"),
    [
        (np.resize(range(1, 6), 200), np.resize(range(1, 8), 200), False),
        (np.resize(range(1, 6), 200), np.linspace(1.3, 4.7, 200), True),
        (np.resize(range(1, 6), 200), [2, 3, 4], True),
        (np.resize(range(1, 6), 200), np.linspace(1.3, 6.7, 200), False),
        (np.resize(range(1, 6), 200), np.resize(range(5), 200), False),
        (np.linspace(1, 5, 9), np.linspace(0, 100, 9), False),
        (np.linspace(1, 5, 9), np.linspace(-1, 1, 9), False),
    ],
)
def test_scales_are_compared_by_their_ranges(first_values, second_values, is_same):
    first, second = (
        read_mood(make_segments(values), target_type="ratings")
        for values in (first_values, second_values)
    )
    assert first.has_same_scale(second) is is_same


def test_the_corpus_report_gives_ratings_an_interval_alpha_and_no_classes():
    tables = {
        table.name: table.frame
        for table in build_corpus_tables(make_segments(BY_RATER), CORPUS, {"mood": None}, {}, [])
    }
    assert list(tables) == ["ratings"]
    # The ratings 1, 2, 4 and 4 have a variance of 2.25, and the items 0.25 on average.
    assert tables["ratings"].iloc[0].tolist()[:-1] == ["mood", 2, 2, "1", "4", "2.75", "1.25", 0.89]


def test_hidden_ratings_are_unlabelled_and_budgets_are_nested():
    target = read_mood(make_segments(np.linspace(1, 5, 20)))
    small_mask, large_mask = (target.sample_label_mask(count, seed=0) for count in (5, 10))
    assert small_mask.sum() == 5 and large_mask[small_mask].all()
    hidden = target.hide_labels(small_mask)
    np.testing.assert_array_equal(hidden.labelled_mask, small_mask)
    np.testing.assert_array_equal(hidden.means, np.where(small_mask, target.means, NAN))
