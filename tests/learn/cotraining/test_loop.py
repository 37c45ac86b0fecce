import numpy as np

from affectflow.learn.cotraining.loop import Loop, Member, run_loops

MEMBER = Member("scripted", (0,))
Y = np.array([0, 1, -1, -1, -1, -1, -1, -1])
# The chance of class 1 by round. Item 2 first looks like class 1, then like class 0.
SCRIPT = [
    [0.0, 1.0, 0.95, 0.90, 0.80, 0.10, 0.20, 0.30],
    [0.0, 1.0, 0.01, 0.90, 0.80, 0.10, 0.20, 0.30],
    [0.0, 1.0, 0.01, 0.90, 0.80, 0.10, 0.20, 0.30],
]


class Scripted:
    pool = None

    def __init__(self):
        self.seen = []

    def fit(self, labellings, seed):
        self.seen.append([labelling.tolist() for labelling in labellings])
        return [lambda _: np.stack([1 - np.array(SCRIPT[seed[1]]), SCRIPT[seed[1]]], 1)] * len(
            labellings
        )


def run(*forms):
    trainer = Scripted()
    loops = [Loop((MEMBER,), (MEMBER,), enhanced) for enhanced in forms]
    rounds = list(run_loops(loops, {MEMBER: trainer}, Y, rounds=3, per_round=3, seed=0))
    return [each.pseudo_labels[2:].tolist() for each in rounds], trainer.seen


def test_the_enhanced_loop_corrects_a_label_in_a_later_round():
    picks, seen = run(True)
    assert picks == [
        [-1, -1, -1, -1, -1, -1],
        [1, -1, -1, 0, -1, -1],
        [0, 1, 1, 0, -1, -1],
        [0, 1, 1, 0, 0, -1],  # class 1 is one short of its three
    ]
    assert seen == [[[0, 1, *each]] for each in picks]


def test_the_basic_loop_never_revises_a_pseudo_label():
    assert run(False)[0] == [
        [-1, -1, -1, -1, -1, -1],
        [1, -1, -1, 0, -1, -1],
        [1, 1, -1, 0, 0, -1],
        [1, 1, 1, 0, 0, 0],
    ]


def test_loops_in_lockstep_select_independently_and_reuse_fits():
    picks, seen = run(True, False)
    assert (picks[0::2], picks[1::2]) == (run(True)[0], run(False)[0])
    assert [len(labellings) for labellings in seen] == [1, 1, 2, 2]
