import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from affectflow.learn.cotraining.loop import select_in_turns, select_jointly


def build_probabilities(*chances_of_class_one):
    ones = np.array(chances_of_class_one)
    return np.stack([1 - ones, ones], axis=-1)


def test_each_class_gets_its_lowest_entropy_rows():
    assert select_jointly(build_probabilities([0.6, 0.99, 0.3, 0.1, 0.8, 0.2]), 2).tolist() == [
        -1,
        1,
        -1,
        0,
        1,
        0,
    ]


def test_a_class_short_of_its_quota_gives_what_it_has():
    assert select_jointly(build_probabilities([0.9, 0.8, 0.7, 0.45]), 2).tolist() == [1, 1, -1, 0]


def test_an_entropy_tie_selects_the_lower_index():
    assert select_jointly(build_probabilities([0.7, 0.9, 0.9, 0.9]), 2).tolist() == [-1, 1, 1, -1]


def test_a_majority_beats_one_certain_voter():
    assert select_jointly(build_probabilities([0.55], [0.55], [0.001]), 1).tolist() == [1]


def test_a_tie_goes_to_the_class_of_the_lowest_entropy_voter():
    # The mean probability, 0.52, would say class 1.
    assert select_jointly(build_probabilities([0.05], [0.45], [0.8], [0.8]), 1).tolist() == [0]


def test_a_voter_outside_the_tie_does_not_break_it():
    rows = [[0.6, 0.2, 0.2], [0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.3, 0.4, 0.3], [0, 0, 1]]
    assert select_jointly(np.array(rows)[:, None], 1).tolist() == [1]


def test_the_joint_entropy_counts_every_voter():
    # (0.056 + 0.688) / 2 nats for the first item, and 0.325 for the second.
    assert select_jointly(build_probabilities([0.99, 0.9], [0.55, 0.9]), 1).tolist() == [-1, 1]


def test_in_co_training_each_view_selects_by_its_entropy():
    both = build_probabilities([0.99, 0.98, 0.55, 0.9], [0.55, 0.6, 0.8, 0.75])
    assert select_in_turns(both, 2).tolist() == [1, -1, 1, -1]
    assert select_jointly(both, 2).tolist() == [1, 1, -1, -1]


def test_in_co_training_the_more_certain_view_wins_a_conflict():
    both = build_probabilities([0.9, 0.7, 0.4], [0.01, 0.6, 0.3])
    assert select_in_turns(both, 1).tolist() == [0, 1, -1]


@given(st.integers(0, 999), st.integers(1, 4), st.integers(0, 30), st.integers(2, 4))
def test_joint_picks_follow_algorithm_2_read_literally(seed, count, items, classes):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(classes), (count, items))
    ranked = {label: [] for label in range(classes)}
    for item in range(items):
        row_probabilities = probabilities[:, item]
        votes = row_probabilities.argmax(axis=1).tolist()
        label = min(
            row_probabilities, key=lambda row: (-votes.count(row.argmax()), entropy(row))
        ).argmax()
        ranked[label].append((entropy(row_probabilities, axis=1).mean(), item))
    expected = np.full(items, -1)
    for label, entries in ranked.items():
        expected[[item for _, item in sorted(entries)[:3]]] = label
    assert select_jointly(probabilities, 3).tolist() == expected.tolist()
    if count == 1:
        assert select_in_turns(probabilities, 3).tolist() == expected.tolist()
