"""Each target column gets one type, and ratings on different scales are not pooled."""

import numpy as np
import pytest

from affectflow.core.scales import are_on_same_scale, find_missing_codes, find_rater_off_scale
from affectflow.corpora.annotations.items import item_code
from affectflow.corpora.schema import TargetSpec, get_target_specs
from affectflow.datasets.labels import read_target
from affectflow.errors import InputError
from affectflow.experiments.train.settings import TrainExperiment
from annotated import list_rows, read_corpus, write_corpus

PAGE_HEADER = "item,rater,{},suggested,answered,options,browser_id\n"


def format_manifest(count, **columns):
    rows = zip([f"c{n}.wav" for n in range(count)], range(count), *columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [["file", "speaker", *columns], *rows])


def format_page(answers, options, target="label", rater="rita", browser_id="b1"):
    rows = [
        f"{item_code(f'c{n}')},{rater},{answer},,2027-01-01T10:00:00Z,{options},{browser_id}\n"
        for n, answer in enumerate(answers)
    ]
    return PAGE_HEADER.format(target) + "".join(rows)


def read_specs(directory, manifest, files=(), **settings):
    corpus = write_corpus(directory, manifest, dict(files), **settings)
    segments = read_corpus(corpus)[0].reset_index()
    return segments, corpus, get_target_specs(segments, corpus)


def test_each_column_gets_one_type(tmp_path):
    manifest = format_manifest(
        18, code=range(1, 19), mean=np.arange(18) / 4, likert=[1, 5] * 9, votes_a=[2] * 18
    )
    files = {"r.csv": "segment,rater,arousal\nc0,x,2\n"}
    _, _, specs = read_specs(tmp_path, manifest, files, scales={"Likert": [1, 7]})
    assert {name: (spec.target_type, spec.value_range) for name, spec in specs.items()} == {
        "code": ("classes", None),
        "mean": ("ratings", None),
        "likert": ("ratings", (1, 7)),
        "label": ("votes", None),
        "arousal": ("ratings", None),
    }
    assert len(specs["code"].classes) == 18


@pytest.mark.parametrize("target", ["label", "comment"])
def test_classes_from_a_page_are_always_classes(tmp_path, target):
    classes = ["high arousal positive", "I cannot tell from this clip", "none", "Unknown", "stop"]
    files = {"a.csv": format_page(classes, ";".join([*classes, "never chosen"]), target)}
    segments, corpus, specs = read_specs(tmp_path, format_manifest(5), files)
    assert specs[target] == TargetSpec(target, "classes", (*classes, "never chosen"))
    experiment = TrainExperiment(corpus="c", protocol="train", target=target)
    labels = read_target(experiment, segments, corpus)
    assert [labels.classes[index] for index in labels.y] == classes


def test_a_page_scale_is_kept_and_two_scales_are_rejected(tmp_path):
    files = {"a.csv": format_page([1, 2, 3, 4, 5, 9], "1 to 9", "arousal")}
    segments, _, specs = read_specs(tmp_path, format_manifest(6), files)
    assert specs["arousal"].value_range == (1, 9) and segments["arousal"].max() == 9
    files["b.csv"] = format_page([2], "1 to 7", "arousal", rater="sam")
    with pytest.raises(InputError, match=r"1 to 9 in .*a.csv; 1 to 7 in .*b.csv"):
        read_specs(tmp_path, format_manifest(6), files)


def test_ratings_never_become_votes_beside_classes(tmp_path):
    files = {"a.csv": format_page(["sad"] * 3, "sad;happy"), "b.csv": "segment,label\nc0,4\n"}
    with pytest.raises(InputError, match="column of their own"):
        read_specs(tmp_path, format_manifest(3), files)


@pytest.mark.parametrize(
    ("first", "second", "vote_count"),
    [
        (("01", "b1"), ("1", "b2"), 2),
        (("anna", "b1"), ("Anna", "b2"), 2),
        (("anna", "b1"), ("Anna", "b1"), 1),
    ],
)
def test_raters_are_identified_by_name_and_browser(tmp_path, first, second, vote_count):
    files = {
        f"{n}.csv": format_page(["sad"], "sad;happy", "label", *rater)
        for n, rater in enumerate([first, second])
    }
    segments, _, _ = read_specs(tmp_path, format_manifest(1), files)
    assert segments.get("votes_sad", [1])[0] == vote_count


@pytest.mark.parametrize("votes", [{}, {"votes_sad": [1, 0, 0], "votes_angry": [0, 0, 0]}])
def test_the_manifest_label_takes_precedence_over_raters(tmp_path, votes):
    manifest = format_manifest(3, label=["sad", "sad", ""], **votes)
    rows = ["c0,x,angry", "c0,y,angry", "c1,x,sad", "c1,y,sad", "c1,z,angry", "c2,x,angry"]
    segments, corpus, _ = read_specs(
        tmp_path, manifest, {"r.csv": "\n".join(["segment,rater,label", *rows])}
    )
    assert list_rows(segments, "label", "votes_angry") == [("sad", 2), ("sad", 1), ("angry", 1)]
    labels = read_target(TrainExperiment(corpus="c", protocol="train"), segments, corpus)
    assert (labels.classes, labels.votes.tolist()) == (["angry", "sad"], [[0, 1], [1, 2], [1, 0]])


def test_raters_on_two_scales_stop_the_experiment_until_the_scale_is_stated(tmp_path):
    rows = [f"c{n},rita,{n % 5 + 1}\nc{n},sam,{n % 5 * 20 + 15}\n" for n in range(30)]
    files, manifest = {"r.csv": "segment,rater,arousal\n" + "".join(rows)}, format_manifest(30)
    corpus = write_corpus(tmp_path, manifest, files)
    segments, inventory = read_corpus(corpus)
    assert "two scales" in inventory.notes[0]
    experiment = TrainExperiment(corpus="c", protocol="train", target="arousal")
    with pytest.raises(InputError, match="two scales"):
        read_target(experiment, segments.reset_index(), corpus)
    with pytest.raises(InputError, match="'sam' gave 'arousal' 15, which is outside"):
        read_specs(tmp_path, manifest, files, scales={"arousal": [1, 5]})
    assert read_specs(tmp_path, manifest, files, scales={"arousal": [0, 100]})[0]["arousal"][0] == 8


@pytest.mark.parametrize(
    ("scales", "is_refused"),
    [
        ([(1, 5), (1, 9)], True),
        ([(0, 4), (-4, 4)], True),
        ([(1, 5), (1, 5), (0, 100), (0, 100)], True),
        ([(1, 5), (1, 5)], False),
        ([(1, 7), (2, 7), (1, 5)], False),
    ],
)
def test_raters_ranges_are_compared(scales, is_refused):
    ratings = {str(n): np.linspace(*scale, 60).round() for n, scale in enumerate(scales)}
    assert (find_rater_off_scale(ratings) is not None) == is_refused


@pytest.mark.parametrize(("rater_count", "rating_count"), [(2, 3), (3, 40), (300, 8), (50, 25)])
def test_strict_and_lenient_raters_on_one_scale_pass(rater_count, rating_count):
    rng, refusal_count = np.random.default_rng(0), 0
    for _ in range(40):
        ratings = rng.normal(rng.normal(4, 0.5, (rater_count, 1)), 1.3, (rater_count, rating_count))
        by_rater = {str(n): row.round().clip(1, 7) for n, row in enumerate(ratings)}
        refusal_count += find_rater_off_scale(by_rater) is not None
    assert refusal_count <= 1


def test_a_unipolar_and_a_bipolar_corpus_are_not_joined():
    unipolar, bipolar = np.linspace(0, 1, 50), np.linspace(-1, 1, 50)
    assert not are_on_same_scale(unipolar, bipolar)
    assert are_on_same_scale(bipolar * 0.7, bipolar)


def test_9_is_a_missing_code_only_beside_a_shorter_scale(tmp_path):
    assert find_missing_codes(np.array([1, 2, 3, 5, 4, 9.0])) == [9]
    assert find_missing_codes(np.array([1, 2, 3, 6, 8, 9.0])) == []
    rows = "".join(f"c{n},x,{rating}\n" for n, rating in enumerate([1, 2, 3, 5, 4, 9]))
    files = {"r.csv": "segment,rater,arousal\n" + rows}
    with pytest.raises(InputError, match="line 7, 'arousal': '9' could be"):
        read_specs(tmp_path, format_manifest(6), files)
    segments, _, _ = read_specs(tmp_path, format_manifest(6), files, missing_labels=["9"])
    assert segments["arousal"].count() == 5


def test_rater_range_mismatch_in_one_column_does_not_block_another_target(tmp_path):
    rows = [f"c{n},rita,sad,23,{900 + n}\nc{n},sam,angry,41,{1500 + n}\n" for n in range(30)]
    files = {"r.csv": "segment,rater,label,age,rt\n" + "".join(rows)}
    segments, corpus, _ = read_specs(tmp_path, format_manifest(30), files)
    labels = read_target(TrainExperiment(corpus="c"), segments, corpus)
    assert labels.classes == ["angry", "sad"]


@pytest.mark.parametrize("codes", [["1", "2", "other"], [str(n) for n in range(1, 19)]])
def test_class_codes_that_a_page_offered_stay_classes(tmp_path, codes):
    count = len(codes)
    rows = [
        f"{item_code(f'c{count + n}')},rita,{code},,,{';'.join(codes)},b1\n"
        for n, code in enumerate(codes)
    ]
    manifest = format_manifest(2 * count, label=codes + [""] * count)
    files = {"a.csv": PAGE_HEADER.format("label") + "".join(rows)}
    segments, corpus, _ = read_specs(tmp_path, manifest, files)
    assert get_target_specs(segments, corpus)["label"].target_type == "classes"
    assert sorted(segments["label"]) == sorted(2 * codes)
