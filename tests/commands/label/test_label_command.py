import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from affectflow.cli import main
from affectflow.commands.label.page import build_class_question, build_rating_question, infer_scale
from affectflow.core.item_codes import compute_content_id
from rated_corpus import add_rated_corpus
from rater import read_page_data
from several_corpora import Lab
from workflow_helpers import write_clips

pytestmark = pytest.mark.slow

TRAIN = {"corpus": "mine", "protocol": "train"}
UNLABELLED = [f"s{s}_{('calm', 'lively')[c % 2]}_{c}" for s in (2, 3) for c in range(6)]


def write_config(experiments, **extra_corpora):
    corpora = {"mine": {"format": "manifest", "path": "clips/list.csv"}, **extra_corpora}
    config = {"corpora": corpora, "experiments": experiments}
    Path("affectflow.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study without results, so that the first page has to build segments.parquet."""
    directory = tmp_path_factory.mktemp("study")
    rows = write_clips(directory / "clips")
    rows.loc[12:, "label"] = ""
    rows.loc[:3, "valence"] = [-0.4, 0.25, 0.7, 0]
    rows.to_csv(directory / "clips/list.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_config({"model": TRAIN | {"target": "not_labelled_yet"}})
        assert main(["label", "--classes", "a", "b", "--count", "2"]) == 0
    return directory


@pytest.fixture(autouse=True)
def enter_study(study, monkeypatch):
    monkeypatch.chdir(study)
    shutil.rmtree("results/experiments", ignore_errors=True)
    Path("results/corpora/mine/.pages.json").unlink(missing_ok=True)
    write_config({"few": {"corpus": "mine", "protocol": "ssl"}, "model": TRAIN})


@pytest.fixture
def run_label(tmp_path):
    def run(*flags, is_first_page=True):
        if is_first_page:
            Path("results/corpora/mine/.pages.json").unlink(missing_ok=True)
        page = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        assert main(["label", "--output", str(page), *flags]) == 0
        return read_page_data(page)

    return run


def list_segments(data, suggested=False):
    names = {compute_content_id(f"clips/{name}.wav"): name for name in UNLABELLED}
    return [names[clip["item"][1:17]] for clip in data["clips"] if clip["suggested"] == suggested]


def test_without_a_model_unlabelled_segments_are_sampled_by_seed(run_label, capsys):
    data = run_label("--count", "8")
    assert (data["target"], data["values"]) == ("label", ["calm", "lively"])
    assert len(set(list_segments(data))) == 8
    repeated = list_segments(run_label("--count", "8"))
    assert repeated == list_segments(data) != sorted(repeated)
    assert set(list_segments(run_label("--count", "8", "--seed", "1"))) != set(list_segments(data))
    output = capsys.readouterr()
    assert "`annotations: annotations`" in output.out and "holds recordings" in output.out
    assert not output.err


def test_the_top_of_label_next_is_selected_and_shuffled(run_label):
    ranking = ["s0_calm_0", *UNLABELLED[:1:-1]]
    Path("results/experiments/model").mkdir(parents=True)
    pd.DataFrame({"segment": ranking, "suggested": "yes"}).to_csv(
        "results/experiments/model/label_next.csv", index=False, sep=";"
    )
    top = list_segments(run_label("--count", "7"), suggested=True)
    assert set(top) == set(ranking[1:8]) and top != ranking[1:8]
    assert len(run_label()["clips"]) == 10
    assert sorted(list_segments(run_label("--count", "50"))) == UNLABELLED[:2]
    assert len(list_segments(run_label("--random"))) == 12
    other_target = run_label("--target", "valence", "--scale", "-1", "1")
    assert not any(clip["suggested"] for clip in other_target["clips"])


def test_the_page_source_reveals_no_names_or_labels(run_label, tmp_path):
    clips = run_label("--labelled", "--classes", "low,high")["clips"]
    source = (tmp_path / "0.html").read_text("utf-8")
    for clip in clips:
        source = source.replace(clip["media"], "")
    assert len(clips) == 12
    assert [word for word in ("calm", "lively", ".wav", "s0_", "mine") if word in source] == []


def test_a_later_page_repeats_the_question_with_other_clips(run_label):
    first = run_label("--count", "7", "--classes", "calm", "lively", "never chosen")
    second = run_label(is_first_page=False)
    assert second["values"] == first["values"]
    assert sorted(list_segments(first) + list_segments(second)) == sorted(UNLABELLED)
    assert len(run_label(is_first_page=False)["clips"]) == 12

    run_label("--target", "valence", "--scale", "-3", "3", "--count", "1")
    assert run_label("--target", "valence", "--count", "1", is_first_page=False)["scale"] == [-3, 3]
    assert main(["label", "--target", "valence", "--scale", "-1", "1"]) == 1


def test_a_scale_comes_from_a_flag(run_label):
    data = run_label("--target", "Valence", "--scale", "-1", "1")
    assert (data["target"], data["scale"], len(data["clips"])) == ("valence", [-1, 1], 20)
    values = run_label("--target", "arousal", "--scale", "-2", "2")["values"]
    assert values == ["-2", "-1", "0", "1", "2"]


def test_a_first_estimate_of_ratings_gives_the_page_its_scale(run_label, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        lab = Lab()
        add_rated_corpus(lab, "lender")
        rated = lab.segments("lender").drop(columns=["arousal_ratings", "arousal_raters"])
        lab.write_segments("lender", rated.assign(arousal=np.resize([1.5, 4, 6.5], len(rated))))
        lab.run(corpus="lender", target="arousal")
    shutil.copytree(tmp_path / "e", "results/experiments/model/model")
    write_config({"model": TRAIN | {"target": "arousal"}})
    assert run_label("--count", "1")["scale"] == [1, 7]


def test_a_page_is_never_overwritten(capsys):
    before = Path("label-1.html").read_bytes()
    assert main(["label", "--count", "1"]) == 0 and Path("label-2.html").exists()
    assert main(["label", "--output", "label-1.html"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert Path("label-1.html").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--configfile", "other.yaml"], "there is no other.yaml"),
        (["--experiment", "modle"], "Did you mean 'model'?"),
        (["--target", "anger"], "--classes angry happy"),
        (["--target", "anger", "--scale", "9", "1"], "from low to high"),
        (["--target", "anger", "--scale", "1", "9", "--labelled"], "no segment has a 'anger'"),
        (["--target", "rater", "--scale", "1", "9"], "another --target"),
        (["--classes", "sad;angry", "calm"], "semicolon"),
        (["--target", "anger", "--classes", "0", "1"], "Name the classes in words"),
        (["--count", "0"], "1 or more"),
        (["--scale", "1", "9"], "'label' holds classes"),
        (["--target", "valence", "--classes", "low", "high"], "'valence' holds ratings"),
        (["--target", "valence"], "nothing states the scale"),
        (["--target", "duration", "--scale", "1", "9"], "another --target"),
    ],
)
def test_invalid_flags_name_the_cause(flags, cause, capsys):
    assert main(["label", *flags]) == 1
    assert cause in capsys.readouterr().err


def test_the_experiment_names_the_classes_and_narrows_the_items(run_label):
    settings = {"classes": {"quiet": ["calm"], "lively": [], "sad": []}, "where": {"speaker": "s3"}}
    write_config({"model": TRAIN | settings})
    data = run_label()
    assert data["values"] == ["quiet", "lively", "sad"]
    assert sorted(list_segments(data)) == sorted(UNLABELLED[6:])


def test_the_experiment_flag_is_required_only_if_pages_differ(run_label, capsys):
    write_config({"a": TRAIN, "b": TRAIN}, lender={"format": "ravdess", "path": "elsewhere"})
    assert run_label("--count", "1")["target"] == "label"
    write_config({"a": TRAIN, "b": TRAIN | {"target": "valence"}})
    assert main(["label"]) == 1
    assert "a, b. Choose one with --experiment" in capsys.readouterr().err
    assert (
        run_label("--experiment", "b", "--count", "1", "--scale", "-1", "1")["target"] == "valence"
    )


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([2, 7], (1, 7)),
        ([1.5, 4.33], (1, 5)),
        ([-2, 3], (-3, 3)),
        ([-0.3, 0.6], (-1, 1)),
        ([0.1, 0.8], (0, 1)),
        ([12, 87], (0, 100)),
    ],
)
def test_the_scale_is_inferred_from_ratings(ratings, scale):
    assert infer_scale(np.array(ratings)) == scale


@given(st.lists(st.integers(-2000, 2000), min_size=1), st.sampled_from([1, 4, 1000]))
def test_the_inferred_scale_contains_the_ratings_and_has_unique_keys(ratings, divisor):
    low, high = infer_scale(np.array(ratings) / divisor)
    assert low <= min(ratings) / divisor and max(ratings) / divisor <= high
    keys = [choice.key for choice in build_rating_question("x", (low, high), None).choices]
    assert len(set(keys)) == len(keys)


def test_a_digit_class_is_its_shortcut_key():
    assert build_class_question("x", ["0", "1"], None).choices == [("0", "0"), ("1", "1")]
    assert build_class_question("x", ["b", "B ", "a"], None).choices == [("1", "b"), ("2", "a")]
