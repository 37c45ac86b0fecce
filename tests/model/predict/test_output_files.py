"""The tier files, figures and totals that `predict` and the workflow write."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
import pytest
from parselmouth.praat import call

from affectflow.commands import predict as command
from affectflow.config.corpora import ManifestCorpus
from affectflow.corpora.annotations.reading import Annotations
from affectflow.errors import InputError
from affectflow.model.format import Model
from affectflow.model.predict import predict
from trained_models import get_model_path, read_labels

pytestmark = pytest.mark.slow


def test_the_output_directory_has_labels_tiers_figure_and_totals(long_talk, tmp_path, capsys):
    out = tmp_path / "out"
    assert (
        command.run_predict(get_model_path("voice"), [long_talk], format="textgrid", output=out)
        == 0
    )
    assert capsys.readouterr().out == ""
    names = {"talk.TextGrid", "labels.csv", "time_in_class.csv", "timelines.pdf"}
    assert {path.name for path in out.glob("[!.]*")} == names
    grid = parselmouth.read(str(out / "talk.TextGrid"))
    texts = [call(grid, "Get label of interval", 1, number) for number in (2, 4, 6, 8)]
    assert texts == pd.read_csv(out / "labels.csv")["label"].tolist() and grid.xmax == 14
    assert pd.read_csv(out / "time_in_class.csv")["seconds"].tolist() == [3.2, 3.2]


def test_only_unmodified_outputs_are_overwritten(long_talk, tmp_path):
    def write_tier_files(file, name="voice"):
        predict(get_model_path(name), file, format="eaf", output=tmp_path / "out")
        return {path.name: path.read_text() for path in (tmp_path / "out").glob("*.eaf")}

    first = write_tier_files(long_talk)
    assert list(write_tier_files(long_talk, "plain")) == list(first) == ["talk.eaf"]
    (tmp_path / "out/talk.eaf").write_text(edited := first["talk.eaf"].replace("calm", "sad"))
    (tmp_path / "out/talk (2).eaf").write_text("my own")
    expected = {
        "talk.eaf": edited,
        "talk (2).eaf": "my own",
        "talk (3).eaf": first["talk.eaf"],
    }
    with pytest.warns(match=r"talk\.eaf is yours"):
        assert write_tier_files(long_talk) == write_tier_files(long_talk) == expected
    with pytest.warns(match="other results"):
        later = write_tier_files(shutil.copy("clips/00.wav", long_talk.with_suffix(".wav")))
    assert "talk.wav" in later.pop("talk (4).eaf") and later == expected


def test_nothing_is_written_into_a_corpus(long_talk):
    data = long_talk.parent
    for files, output in ((long_talk, data), (data, data / "out"), (long_talk, long_talk)):
        with pytest.raises(InputError, match="lies among your recordings"):
            predict(get_model_path("voice"), files, format="eaf", output=output)
    assert list(data.iterdir()) == [long_talk]


def test_a_model_of_windows_gives_a_timeline_without_overlap(tmp_path):
    table, _ = predict(get_model_path("traces"), "audio/0.wav", format="textgrid", output=tmp_path)
    assert table["time"].tolist() == [step / 2 for step in range(8)]
    assert pd.read_csv(tmp_path / "time_in_class.csv")["seconds"].sum() == pytest.approx(3.8)


def test_a_trained_corpus_gets_timelines_unless_it_is_of_single_clips():
    clips, talks, traces = (
        get_model_path(n).with_name("timelines") for n in ("voice", "talks", "traces")
    )
    assert [path.name for path in clips.glob("[!.]*")] == ["time_in_class.csv"]
    times = pd.read_csv(clips / "time_in_class.csv")[["seconds_by_people", "seconds_by_model"]]
    assert len(times) == 2 * 18 and times.sum().tolist() == pytest.approx([14 * 1.6, 4 * 1.6])

    grid = parselmouth.read(str(talks / "2.TextGrid"))
    assert (call(grid, "Get tier name", 1), grid.xmax) == ("s1 (model)", 3.8)
    links = re.findall('RELATIVE_MEDIA_URL="(.*?)"', (talks / "2.eaf").read_text())
    assert [(talks / link).resolve() for link in links] == [
        Path(file).resolve() for file in ("video/2.mp4", "audio/2.wav")
    ]
    times = pd.read_csv(traces / "time_in_class.csv")
    assert times["seconds"].tolist() == [3.8, 0, 0, 3.8] * 2


def test_a_model_of_ratings_gives_its_traces_again_in_every_output(tmp_path):
    assert Model.load(get_model_path("rated")).description.trace_filter.lag > 0
    table, _ = predict(get_model_path("rated"), "rated", format="textgrid", output=tmp_path)
    numbers = ["start", "end", "rating", "low", "high"]
    np.testing.assert_allclose(table[numbers], read_labels("rated")[numbers], atol=1e-4)
    for directory in (tmp_path, get_model_path("rated").with_name("timelines")):
        grid = parselmouth.read(str(directory / "0.TextGrid"))
        assert call(grid, "Get tier name", 1).endswith("arousal (model)")
        text = call(grid, "Get label of interval", 1, call(grid, "Get interval at time", 1, 5.1))
        assert float(text) == pytest.approx(table["rating"][10], abs=1e-3)
        assert pd.read_csv(directory / "mean_rating.csv")["seconds"].tolist() == [12] * 4
        assert (directory / "timelines.pdf").exists()


@pytest.mark.parametrize("name", ["traces", "rated"])
def test_no_output_is_read_back_as_a_raters(name, tmp_path):
    predict(get_model_path(name), "audio", format="eaf", output=tmp_path / "predicted")
    shutil.copytree(get_model_path(name).with_name("timelines"), tmp_path / "trained")
    shutil.copy(get_model_path(name).with_name("labels.csv"), tmp_path)
    files = [{"audio": str(file)} for file in Path("audio").iterdir()]
    read = Annotations(ManifestCorpus(path="talks.csv", annotations=tmp_path), files)
    assert read.list_answers().empty and not read.entries
