"""An end-to-end study: `init`, a run, `label`, a rerun, and `predict` with timelines."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

from affectflow.cli import main
from affectflow.demo.speech import utterance
from annotated import format_textgrid
from rater import Rater, open_browser, read_page_data
from workflow_helpers import Project

pytestmark = pytest.mark.slow

COUPLES = [("anna", "ben"), ("cem", "dora"), ("eve", "finn")]
TURN_COUNT, ANNOTATED_COUNT, TURN_SECONDS = 12, 8, 3
MOODS = ["calm", "lively"]


def get_mood(seconds):
    return MOODS[int(seconds // TURN_SECONDS) // 2 % 2]


def write_conversation(path, number):
    """Two people take turns, and the last third has no annotation."""
    waveform, rng = np.zeros(TURN_COUNT * TURN_SECONDS * 16000), np.random.default_rng(number)
    tiers = {f"{name}_{kind}": [] for name in COUPLES[number] for kind in ("emotion", "words")}
    for turn in range(TURN_COUNT):
        start, speaker = turn * TURN_SECONDS + 0.5, COUPLES[number][turn % 2]
        speech = utterance(1.6, MOODS.index(get_mood(start)), 2 * number + turn % 2, rng)
        waveform[int(start * 16000) :][: len(speech)] = speech
        if turn < ANNOTATED_COUNT:
            tiers[f"{speaker}_emotion"].append((start, start + 1.6, get_mood(start)))
            text = f"this is turn {turn} of {speaker}"
            tiers[f"{speaker}_words"].append((start, start + 1.6, text))
    soundfile.write(path, waveform + rng.normal(0, 1e-4, len(waveform)), 16000)
    path.with_suffix(".TextGrid").write_text(format_textgrid(tiers))


def read_eaf_tiers(path):
    root = ElementTree.parse(path).getroot()
    slots = root.iter("TIME_SLOT")
    seconds = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000 for slot in slots}
    return {
        tier.get("TIER_ID"): [
            (
                (seconds[node.get("TIME_SLOT_REF1")] + seconds[node.get("TIME_SLOT_REF2")]) / 2,
                node[0].text,
            )
            for node in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        for tier in root.iter("TIER")
    }


def test_init_run_label_and_predict_from_textgrids_to_elan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (talks := Path("talks")).mkdir()
    for number in range(len(COUPLES)):
        write_conversation(talks / f"talk{number}.wav", number)
    corpus = {path: path.read_bytes() for path in talks.iterdir()}

    assert main(["init", "talks"]) == 0
    config = yaml.safe_load(Path("affectflow.yaml").read_text())
    # The encoder would need a download, and the benchmark beside the model only takes time.
    del config["corpora"]["mine"]["views"]["speech"], config["experiments"]["few_labels"]
    Path("affectflow.yaml").write_text(yaml.safe_dump(config))
    project, model = Project(tmp_path, config), "results/experiments/model"
    targets = [f"{model}/model", f"{model}/label_next.csv"]
    assert project.run(*targets)["audio_features"]
    before = project.read_table("corpora/mine/segments.parquet")
    assert before["label"].notna().sum() == 3 * ANNOTATED_COUNT and len(before) == 3 * TURN_COUNT

    assert main(["label"]) == 0
    assert "in the folder annotations" in capsys.readouterr().out
    page = Path("label-1.html").absolute()
    starts = [int(clip["item"][-16:-8], 16) / 1000 for clip in read_page_data(page)["clips"]]
    moods = [get_mood(start + 0.8) for start in starts]
    with open_browser(tmp_path / "profile") as chromium:
        for name in ("Rhea", "Sam"):
            rater = Rater(chromium, page, name)
            assert 1 < rater.wait_for_playback() < 2.5
            # Rhea saves a wrong answer, corrects it, and saves again.
            rater.press(*(str(1 + MOODS.index(mood)) for mood in moods[:-1]))
            if name == "Rhea":
                rater.press(str(2 - MOODS.index(moods[-1])))
                rater.save(tmp_path / "annotations")
                rater.press("ArrowLeft")
            rater.press(str(1 + MOODS.index(moods[-1])))
            rater.save(tmp_path / "annotations")

    rerun = project.run(*targets)
    assert "train" in rerun and not {"cuts", "audio_features", "features"} & set(rerun)
    after = project.read_table("corpora/mine/segments.parquet")
    assert after["segment"].tolist() == before["segment"].tolist()
    new = after[before["label"].isna()]
    assert new["label"].tolist() == [get_mood(start + 0.8) for start in new["start"]]
    assert (new[["votes_calm", "votes_lively"]].max(axis=1) == 2).all()
    assert (new[["votes_calm", "votes_lively"]].sum(axis=1) == 2).all()
    assert set(new["suggested"]) == {"yes"}

    flags = ["--annotations", "talks", "--tiers", "{speaker}_words"]
    assert main(["predict", f"{model}/model", "talks/talk0.wav", "--format", "eaf", *flags]) == 0
    tiers = read_eaf_tiers(next(Path("timelines").glob("*.eaf")))
    for index, person in enumerate(COUPLES[0]):
        (entries,) = [rows for name, rows in tiers.items() if person in name and "(model)" in name]
        turns = [int(centre // TURN_SECONDS) for centre, _ in entries]
        assert turns == list(range(index, ANNOTATED_COUNT, 2))
    rows = pd.DataFrame([row for tier in tiers.values() for row in tier], columns=["at", "mood"])
    assert len(rows) == TURN_COUNT and (rows["at"].map(get_mood) == rows["mood"]).mean() > 0.8
    assert {path: path.read_bytes() for path in talks.iterdir()} == corpus

    # The next study can borrow from this one.
    assert main(["init", "talks", "--borrow-from", model, "--output", "next.yaml"]) == 0
    (*_, later) = yaml.safe_load(Path("next.yaml").read_text())["experiments"].values()
    assert later["borrow_from"] == [f"{model}/model"]
