"""Corrupt files, unusual names and markup in labels, through the real workflow to the report."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from affectflow.demo.face import write_face_video
from report_helpers import compile_tables, open_report
from workflow_helpers import Project, synthesise_speech, write_clips

pytestmark = pytest.mark.slow

MARKUP, FORMULA = "<b>&_%", "=SUM($A$1)"
UNUSUAL_NAMES = ['a b/it\'s {x} "é" $HOME.WAV', "one/same.wav", "two/same.wav"]
UNUSABLE = {
    "empty": "is empty",
    "cut": "cut off",
    "silent": "silent",
    "short": "too short: 30 ms",
    "infinite": "not finite",
    "pointer": "LFS pointer",
    "text": "cannot be decoded",
    "._fork.wav": "hidden file",
    "gone.wav": "no such file",
    "copy": "same audio as another speaker's",
    "s0_calm_0": "same audio as another speaker's",
}


def write_unusual_files(directory):
    def write_wav(name, samples, rate=16000):
        (directory / name).parent.mkdir(exist_ok=True)
        soundfile.write(directory / name, samples, rate, "FLOAT")

    for seed, name in enumerate(UNUSUAL_NAMES, 900):
        write_wav(name, synthesise_speech(seed=seed))
    voice = synthesise_speech(seed=999)
    write_wav("plain.wav", voice)
    write_wav("right.wav", np.outer(voice, [0, 1]))
    for rate in (8000, 96000):
        write_wav(f"{rate}.wav", soxr.resample(voice, 16000, rate), rate)
    write_wav("silent.wav", np.zeros(16000))
    write_wav("short.wav", voice[3000:3480])
    write_wav("infinite.wav", np.append(voice, np.nan))
    (directory / "empty.wav").touch()
    (directory / "cut.wav").write_bytes((directory / "plain.wav").read_bytes()[:20000])
    (directory / "pointer.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    (directory / "text.wav").write_text("<html>Not found</html>")
    (directory / "._fork.wav").write_bytes(b"\0\5\x16\7")
    shutil.copy(directory / "s0_calm_0.wav", directory / "copy.wav")
    write_face_video(directory / "mute.mp4", np.zeros(8), np.arange(8) / 8, seed=0)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("messy") / "my {study} é"
    rows = write_clips(directory, clips=8)
    write_unusual_files(directory)
    names = {str(path.relative_to(directory)) for path in directory.rglob("*.*")} - set(
        rows["file"]
    )
    rows["label"] = rows["label"].map({"calm": MARKUP, "lively": FORMULA})
    rows = pd.concat([rows, pd.DataFrame({"file": [*sorted(names), "gone.wav"], "speaker": "s3"})])
    rows = rows.assign(file=rows["file"].str.replace("/", "\\"), speaker=rows["speaker"] + "<i>")
    rows = rows.assign(rater_1=rows["label"], rater_2=rows["label"], rater_3=MARKUP)
    text = rows.rename(columns=str.title).to_csv(sep=";", index=False, lineterminator="\r\n")
    (directory / "list.csv").write_text(f"\ufeffPilot study\r\n\r\n{text};;\r\n")
    experiments = {
        "few": {"protocol": "ssl", "labels_per_class": 2, "seeds": 1},
        "votes": {"protocol": "soft_labels", "methods": ["prior", "elm_soft"], "seeds": 1},
        "own": {"protocol": "train", "target": "label"},
    }
    config = {
        "corpora": {"c": {"format": "manifest", "path": "list.csv"}},
        "experiments": {
            name: {"corpus": "c", **settings} for name, settings in experiments.items()
        },
    }
    project = Project(directory, config)
    project.run()
    return project


def test_unusable_recordings_are_listed_and_skipped(project):
    excluded = project.read_table("corpora/c/excluded.csv").set_index("item")
    assert excluded["view"].to_dict() == {**dict.fromkeys(UNUSABLE, ""), "mute": "audio"}
    for item, cause in UNUSABLE.items():
        assert cause in excluded["reason"][item]
    assert not project.read_table("corpora/c/segments.parquet")["segment"].isin(UNUSABLE).any()


def test_unusual_names_rates_and_channels_are_supported(project):
    features = project.read_table("corpora/c/features/audio.parquet").set_index("segment")
    assert {'it\'s {x} "é" $HOME', "one/same", "two/same"} < set(features.index)
    assert features.loc["right"].equals(features.loc["plain"])
    for column in ("F0final_sma__max", "pcm_RMSenergy_sma__mean"):
        expected = pytest.approx(features[column]["plain"], rel=0.03)
        assert features[column]["8000"] == expected and features[column]["96000"] == expected


def test_a_label_is_escaped_in_html(project):
    with open_report(project.results / "report.html") as page:
        assert page.get_by_role("cell", name=MARKUP, exact=True, include_hidden=True).count()
        assert page.locator("b, i, script, #synthetic").count() == 0
        assert "lack the view audio: 1." in page.text_content("#experiment-few")
        assert "Much of c was left out" in page.inner_text(".warning")
    assert MARKUP in set(project.read_table("corpora/c/tables/classes.csv")["Class"])


def test_a_label_is_escaped_in_latex(project, tmp_path):
    compile_tables(project.results, tmp_path)


def test_a_label_is_escaped_in_a_spreadsheet(project):
    values = set()
    for path in project.results.glob("experiments/**/*.csv"):
        values.update(pd.read_csv(path, header=None, dtype=str).fillna("").to_numpy().ravel())
    assert f"'{FORMULA}" in values
    assert not [value for value in values if value.startswith(("=", "@"))]
