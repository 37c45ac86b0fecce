import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

from affectflow.cli import main
from affectflow.corpora.registry import scan_corpus
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.model.sources import read_sources, write_sources
from affectflow.workflow.config import load_config
from annotated import format_eaf, format_rttm, format_textgrid, write_files

COUPLES = [("anna", "ben"), ("cem", "dora"), ("eve", "finn")]


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_textgrid(speakers):
    tiers = {}
    for index, person in enumerate(speakers):
        turns = [(4 * turn + 2 * index, 4 * turn + 2 * index + 1.5) for turn in range(4)]
        tiers[f"{person}_emotion"] = [
            (*turn, ("calm", "sad")[n % 2]) for n, turn in enumerate(turns)
        ]
        tiers[f"{person}_words"] = [(*turn, f"{person} talks at {turn[0]} s") for turn in turns]
    return format_textgrid(tiers)


def write_conversations(couples=COUPLES):
    for number, speakers in enumerate(couples):
        write_files(
            Path("talks"), {f"t{number}.wav": "", f"t{number}.TextGrid": make_textgrid(speakers)}
        )


def write_empty_clips(directory, form="{speaker}_{label}_{take}.wav", labels=("calm", "sad")):
    rows = [
        {"speaker": f"s{n}", "label": label, "take": take}
        for n in range(4)
        for label in labels
        for take in range(3)
    ]
    table = pd.DataFrame([{"file": form.format(**row), **row} for row in rows])
    write_files(Path(directory), dict.fromkeys(table["file"], ""))
    return table.drop(columns="take")


def run_init(*flags):
    """Run `init`, and return the written config and its first corpus's segments."""
    assert main(["init", *flags]) == 0
    written = yaml.safe_load(Path("affectflow.yaml").read_text("utf-8"))
    corpus = next(iter(load_config(written).corpora.values()))
    inventory = scan_corpus(corpus)
    return written, label_segments(corpus, inventory, list_uncut_spans(inventory))


def list_files(directory):
    return sorted(map(str, Path(directory).rglob("*")))


def test_tiers_beside_recordings_are_detected_and_not_modified(capsys):
    write_conversations()
    write_files(Path("talks"), {"t9.wav": ""})
    before = list_files("talks")
    config, segments = run_init("talks")
    corpus_config, output = config["corpora"]["mine"], capsys.readouterr().out
    settings = [corpus_config[key] for key in ("segmentation", "annotations", "tiers")]
    assert settings == ["vad", "annotations", "{speaker}_emotion"]
    assert config["experiments"]["model"] == {"corpus": "mine", "protocol": "train"}
    assert "Tiers, 12 in all: anna_emotion (4), anna_words (4)" in output
    assert "Speakers, 6 in all: anna (4), ben (4)" in output and "Passed over" not in output
    assert "Classes, 2 in all: calm (12), sad (12)" in output
    assert "t9" in set(segments["recording"]) and list_files("talks") == before

    # A file that is annotated later, where it lies, is read too.
    write_files(Path("talks"), {"t9.TextGrid": make_textgrid(["gus", "hana"])})
    corpus = load_config(config).corpora["mine"]
    assert "gus" in set(scan_corpus(corpus).details["speaker"])


@pytest.mark.parametrize("path", [".", "talks"])
def test_other_tables_are_not_taken_for_annotations(path):
    write_conversations()
    write_files(
        Path("talks"), {"t0.tsv": "start\tend\ttext\n0\t9000\tyes\n", "ages.csv": "file,age\nt0,3"}
    )
    write_files(Path("results"), {"label_next.csv": "segment,label\nt0,odd\n"})
    _, segments = run_init(path)
    assert "age" not in segments and set(segments["label"].dropna()) == {"calm", "sad"}
    names = sorted(path.name for path in Path("annotations").iterdir())
    assert names == ["README.md", "t0.TextGrid", "t1.TextGrid", "t2.TextGrid"]


def test_the_annotations_directory_is_reused_only_by_the_same_study():
    write_conversations()
    write_files(Path("other"), {"t0.wav": ""})
    for directory, expected in [("talks", "annotations")] * 2 + [("other", "annotations-mine")]:
        config, segments = run_init(directory)
        assert config["corpora"]["mine"]["annotations"] == expected
        assert ("label" in segments) == (directory == "talks")
        assert [p.name for p in Path("annotations").iterdir() if p.is_symlink()] == ["talks"]
        Path("affectflow.yaml").unlink()
        Path("affectflow.csv").unlink()


def test_an_existing_annotations_directory_is_used():
    write_conversations()
    Path("annotations").mkdir()
    for path in Path("talks").glob("*.TextGrid"):
        path.rename("annotations" / Path(path.name))
    Path("demo.yaml").write_text("corpora: {demo: {format: recola}}")
    assert run_init("talks")[1]["label"].count() == 24 and len(list_files("annotations")) == 3


def test_recurring_speakers_exclude_an_unannotated_recording(capsys):
    write_conversations()
    write_files(Path("talks"), {"t2.TextGrid": make_textgrid(COUPLES[0]), "t9.wav": ""})
    assert "t9" not in set(run_init("talks")[1]["recording"])
    assert "could leak" in capsys.readouterr().out


def test_elan_participants_are_the_speakers():
    for number, speakers in enumerate(COUPLES):
        tiers = {
            f'TIER_ID="Gefühl {"AB"[n]}" PARTICIPANT="{person}"': [
                (f"a{n}{k}", 4 * k + 2 * n, 4 * k + 2 * n + 1, ("calm", "sad")[k % 2])
                for k in range(4)
            ]
            for n, person in enumerate(speakers)
        }
        document = format_eaf(range(0, 16000, 1000), tiers)
        write_files(Path("talks"), {f"t{number}.wav": "", f"t{number}.eaf": document})
    _, segments = run_init("talks")
    assert set(segments.dropna(subset="label")["speaker"]) == set(sum(COUPLES, ()))


def test_rttm_turns_and_audacity_labels_are_combined():
    for name in ("t0", "t1"):
        turns = format_rttm(name, (0, 4, "SPEAKER_00"), (5, 9, "SPEAKER_01"))
        write_files(Path("study"), {f"audio/{name}.wav": "", f"turns/{name}.rttm": turns})
        write_files(Path("study"), {f"audio/{name}.txt": "0\t4\tcalm\n5\t9\tsad\n"})
    config, segments = run_init("study")
    assert segments["speaker"].nunique() == 4 and segments["label"].tolist() == ["calm", "sad"] * 2
    assert "tiers" not in config["corpora"]["mine"]


def test_alignments_of_clips_change_nothing(capsys):
    rows = write_empty_clips("clips")
    alignment = format_textgrid(
        {"words": [(0, 1, "the"), (1, 2, "end")], "phones": [(0, 0.1, "e")]}
    )
    write_files(
        Path("clips"), {file.replace(".wav", ".TextGrid"): alignment for file in rows["file"]}
    )
    config, segments = run_init("clips", "--pattern", "{speaker}_{label}_*")
    assert set(segments["label"]) == {"calm", "sad"} and len(segments) == len(rows)
    assert not {"tiers", "segmentation"} & set(config["corpora"]["mine"])
    assert "None looks like labels" in capsys.readouterr().out


def test_a_directory_with_a_manifest_and_a_long_table(capsys):
    rows = write_empty_clips("clips")
    rows.drop(columns="label").to_csv("clips/list.csv", index=False)
    long = pd.concat([rows.assign(rater=name) for name in "ab"]).drop(columns="speaker")
    long.rename(columns={"label": "emotion"}).to_csv("clips/votes.csv", sep=";", index=False)
    config, _ = run_init("clips")
    assert config["corpora"]["mine"]["path"] == "clips/list.csv"
    assert config["experiments"]["model"]["target"] == "emotion"
    assert "Classes, 2 in all: calm (12), sad (12)" in capsys.readouterr().out


def test_a_table_that_cannot_be_read_is_named(capsys):
    write_empty_clips("clips")
    write_files(
        Path("clips"), {"votes.csv": "file,rater,label\ns0_sad_0,Zoë,sad".encode("latin-1")}
    )
    run_init("clips", "--pattern", "{speaker}_*")
    assert "votes.csv is not UTF-8" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("column", "values", "flags", "expected"),
    [
        ("arousal", [1, 5, 3], [], {"target": "arousal", "target_type": "ratings"}),
        ("label", [0.5, 0.1, 0.2], [], {}),
        ("warmth", [1, 5, 3], ["--target", "warmth", "--ratings"], {"target_type": "ratings"}),
    ],
)
def test_a_numeric_target_is_learnt_as_ratings(column, values, flags, expected, capsys):
    rows = write_empty_clips("clips").drop(columns="label")
    rows.assign(**{column: values * 8}).to_csv("clips/list.csv", index=False)
    config, _ = run_init("clips/list.csv", *flags)
    assert config["experiments"]["model"].items() >= expected.items()
    assert f"Ratings of '{column}', 24 in all: from {min(values)}" in capsys.readouterr().out


def test_traces_get_windows():
    for number in range(3):
        trace = "time,rater,valence\n" + "".join(f"{t},r1,{t * number % 7 / 9}\n" for t in range(9))
        write_files(Path("talks"), {f"p{number}.wav": "", f"p{number}.csv": trace})
    config, _ = run_init("talks", "--pattern", "{speaker}")
    assert config["corpora"]["mine"]["segmentation"] == "windows"
    assert config["experiments"]["model"]["target"] == "valence"


@pytest.mark.parametrize(
    ("flags", "speakers"),
    [
        (["--channels", "child,parent"], ["a-b_1/child", "a-b_1/parent", "c-d_1/child"]),
        (["--channels", "child,parent", "--pattern", "{dyad}_*"], ["a-b/child", "a-b/parent"]),
        (["--channels", "{one},{two}", "--pattern", "{one}-{two}_*"], ["a", "b", "c", "d"]),
    ],
)
def test_each_speaker_may_have_a_channel(flags, speakers):
    write_files(Path("talks"), {"a-b_1.wav": "", "c-d_1.wav": ""})
    _, segments = run_init("talks", *flags)
    assert segments["speaker"].tolist()[: len(speakers)] == speakers
    assert pd.read_csv("affectflow.csv")["channel"].tolist() == [1, 2, 1, 2]
    assert segments["dyad"].nunique() == 2


def test_role_tiers_are_matched_to_their_channels(capsys):
    write_conversations([("child", "mother")] * 2)
    config, _ = run_init("talks", "--channels", "child,mother")
    assert "model" in config["experiments"]
    assert "Classes, 2 in all: calm (8), sad (8)" in capsys.readouterr().out


def test_a_bare_directory_has_one_speaker_and_no_experiment(capsys):
    Path("long").mkdir()
    soundfile.write("long/interview.wav", np.zeros(30 * 8000), 8000)
    config, segments = run_init("long")
    assert config["corpora"]["mine"]["segmentation"] == "vad" and not config["experiments"]
    assert set(segments["speaker"]) == {"unknown"}
    assert "affectflow label --classes" in capsys.readouterr().out
    uncommented = Path("affectflow.yaml").read_text().replace("  # model", "  model")
    assert load_config(yaml.safe_load(uncommented)).experiments["model"].protocol == "train"


def test_classes_are_kept_for_the_page():
    write_empty_clips("clips")
    config, _ = run_init("clips", "--pattern", "{speaker}_*", "--classes", "yes,no")
    assert config["experiments"]["model"]["classes"] == ["yes", "no"]


@pytest.mark.parametrize("pattern", [[], ["--pattern", "{speaker}_{label}_*"]])
def test_borrowing_with_and_without_labels(pattern, capsys):
    write_empty_clips("clips")
    manifest = write_empty_clips("Open Corpus", labels=("calm", "sad", "glad"))
    manifest.to_csv("Open Corpus/manifest.csv")
    write_files(Path("r"), {f"03-01-0{e}-01-01-01-0{a}.wav": "" for e in "245" for a in "12"})
    config, _ = run_init("clips", *pattern, "--borrow-from", "Open Corpus", "r")
    assert list(config["corpora"]) == ["mine", "open-corpus", "ravdess"]
    assert config["corpora"]["ravdess"]["views"] == config["corpora"]["mine"]["views"]
    assert config["experiments"]["model"]["borrow_from"] == ["open-corpus", "ravdess"]
    assert ("few_labels" in config["experiments"]) == bool(pattern)
    assert ("first estimate" in capsys.readouterr().out) != bool(pattern)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tiers", "{speaker}_mood"], "There are: anna_emotion"),
        (["--borrow-from", "talks"], "has no manifest"),
        (["--borrow-from", "nowhere"], "nowhere: no such file"),
        (["--channels", "child"], "a name for each"),
        (["--target", "anger"], "nothing has a 'anger'"),
        (["--annotations", "nowhere"], "there is no nowhere"),
    ],
)
def test_an_error_rolls_back_all_files(flags, cause, capsys):
    write_conversations()
    before = list_files(".")
    assert main(["init", "talks", *flags]) == 1
    assert cause in capsys.readouterr().err and list_files(".") == before


def test_roles_in_several_recordings_get_a_dyad_column_to_check(capsys):
    write_conversations([("child", "mother")] * 3)
    _, segments = run_init("talks")
    assert pd.read_csv("affectflow.csv")["dyad"].tolist() == ["t0", "t1", "t2"]
    assert segments["speaker"].str.endswith("/child").groupby(segments["dyad"]).any().sum() == 3
    assert "Check the column `dyad`" in capsys.readouterr().out


def test_recordings_of_a_family_share_their_roles_on_channels():
    Path("visits").mkdir()
    noise = np.random.default_rng(0).normal(0, 0.1, (800, 2))
    for name in ("a_1", "a_2", "b_1", "b_2"):
        soundfile.write(f"visits/{name}.wav", noise, 16000)
    _, segments = run_init("visits", "--pattern", "{family}_{visit}", "--channels", "child,parent")
    assert sorted(set(segments["speaker"])) == ["a/child", "a/parent", "b/child", "b/parent"]
    assert segments.groupby("family")["dyad"].nunique().tolist() == [1, 1]


def test_unrelated_tables_are_not_linked():
    table = write_empty_clips("clips")
    table.assign(label="", suggested="yes").to_csv("clips/label_next.csv", index=False)
    tables = {"questionnaire.csv": "item,mood\nq1,sad\n", "b.csv": "file,label\nz.wav,a\n"}
    write_files(Path("clips"), tables)
    run_init("clips", "--pattern", "{speaker}_{label}_*")
    assert list_files("annotations") == ["annotations/README.md"]


def test_candidate_target_columns_are_named(capsys):
    table = write_empty_clips("clips").drop(columns="label")
    table = table.assign(diagnosis=["mdd", "control"] * 12, phq=range(24))
    table.to_csv("clips/m.csv", index=False)
    run_init("clips/m.csv")
    output = capsys.readouterr().out
    assert "diagnosis, phq" in output and "no labels yet" not in output


def test_the_views_of_a_source_model_are_adopted():
    write_empty_clips("clips")
    shutil.copytree(Path(__file__).parents[2] / "format_3/classes", "model")
    description = json.loads(Path("model/model.json").read_text())
    description["views"][0]["settings"] = {"extractor": "egemaps"}
    Path("model/model.json").write_text(json.dumps(description))
    statistics = read_sources(Path("model/loans.safetensors"))[0]
    statistics.metadata.views[0].settings = {"extractor": "egemaps"}
    # The frozen file has format 1, whose statistics are otherwise never written again.
    statistics.statistics[0]["residual_variance"] = np.array(1.0)
    write_sources([statistics._replace(is_shareable=True)], Path("model/loans.safetensors"))
    config, _ = run_init("clips", "--pattern", "{speaker}_{label}_*", "--borrow-from", "model")
    assert config["corpora"]["mine"]["views"] == {"v": {"extractor": "egemaps"}}
    assert config["experiments"]["model"]["robust"] is False
    assert config["experiments"]["few_labels"]["borrow_from"] == ["model"]


def test_a_neighbouring_config_whose_aliases_expand_without_bound_is_skipped():
    write_empty_clips("clips")
    lists = ["&a0 [x, x]"] + [f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(11)]
    Path("other.yaml").write_text(f"corpora: [[{', '.join(lists)}]]")
    assert list(run_init("clips", "--pattern", "{speaker}_{label}_*")[0]["corpora"]) == ["mine"]
