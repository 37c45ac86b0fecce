import os

import numpy as np
import pytest
import soundfile

from affectflow.config.corpora import CremadCorpus, RavdessCorpus
from affectflow.corpora import cremad, ravdess
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.demo.face import write_face_video
from affectflow.errors import InputError


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def read_segments(reader, corpus):
    inventory = reader.scan_recordings(corpus)
    return label_segments(corpus, inventory, list_uncut_spans(inventory)).set_index(
        "segment"
    ), inventory


def test_ravdess_merges_modalities_of_a_clip_and_excludes_other_files(tmp_path):
    angry, calm = "01-05-02-01-01-12", "01-02-01-02-01-03"
    names = [f"a/03-{angry}.wav", f"again/03-{angry}.wav", f"a/._03-{angry}.wav", "a/take 2.wav"]
    create_files(tmp_path, *names, f"v/01-{angry}.mp4", f"v/02-{angry}.mp4", f"v/01-{calm}.MP4")
    segments, inventory = read_segments(ravdess, RavdessCorpus(path=tmp_path))
    assert segments[["speaker", "emotion", "arousal"]].T.to_dict("list") == {
        f"01-{calm}": ["03", "calm", "low"],
        f"03-{angry}": ["12", "angry", "high"],
    }
    assert inventory.recordings[1].files["video"].endswith(f"01-{angry}.mp4")
    assert {line.item for line in inventory.excluded} == {str(tmp_path / n) for n in names[1:]}


def test_a_wrong_directory_reports_the_expected_pattern_and_its_contents(tmp_path):
    create_files(tmp_path, "Audio_Speech.zip")
    with pytest.raises(InputError, match=r"named like 03-01.*has: Audio_Speech\.zip"):
        ravdess.scan_recordings(RavdessCorpus(path=tmp_path))


@pytest.mark.parametrize("votes, perceived", [("voice", "neutral"), ("face", "sad"), ("both", "")])
def test_cremad_takes_the_votes_of_one_stimulus(tmp_path, votes, perceived):
    create_files(tmp_path, "AudioWAV/1040_ITH_SAD_X.wav", "VideoFlash/1040_ITH_SAD_XX.flv")
    create_files(tmp_path, "processedResults/tabulatedVotes.csv")
    (tmp_path / "processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName"\n'
        '"100001",0,0,1,0,6,2,"1040_ITH_SAD_XX"\n'
        '"200001",0,0,0,0,1,8,"1040_ITH_SAD_XX"\n'
        '"300001",0,0,0,0,4,4,"1040_ITH_SAD_XX"\n'
        + "".join(f'"{stimulus}00002",9,0,0,0,0,0,"1041_ITH_ANG_XX"\n' for stimulus in "123")
    )
    segments, inventory = read_segments(cremad, CremadCorpus(path=tmp_path, votes=votes))
    clip = segments.fillna({"perceived": ""}).loc["1040_ITH_SAD_X"]
    assert (clip["speaker"], clip["emotion"], clip["perceived"]) == ("1040", "sad", perceived)
    assert clip["votes_sad"] == {"voice": 2, "face": 8, "both": 4}[votes]
    assert "video" in inventory.recordings[0].files
    assert [line.item for line in inventory.excluded] == ["1041_ITH_ANG_XX"]


def test_cremads_intensity_is_the_raters_mean(tmp_path):
    create_files(tmp_path, "1001_IEO_HAP_LO.wav", "1001_IEO_HAP_HI.wav")
    (tmp_path / "tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName","meanEmoResp"\n'
        '"100001",0,0,0,3,6,0,"1001_IEO_HAP_LO",62.5\n'
    )
    segments, _ = read_segments(cremad, CremadCorpus(path=tmp_path))
    assert segments["intensity"].dropna().to_dict() == {"1001_IEO_HAP_LO": 62.5}
    assert segments["level"].tolist() == ["high", "low"]


def test_clips_under_unusual_suffixes_are_read_and_their_transcripts_are_not(tmp_path):
    first, second = (str(tmp_path / f"{actor}_IEO_HAP_LO") for actor in (1001, 1002))
    create_files(
        tmp_path, f"{first}.wav", f"{first}.txt", f"{second}.flv", os.fsdecode(b"\xe9.wav")
    )
    write_face_video(f"{first}.3gp", np.zeros(3), np.arange(3) / 25, 0)
    soundfile.write(f"{second}.caf", np.zeros(800), 8000)
    inventory = cremad.scan_recordings(CremadCorpus(path=tmp_path))
    assert [recording.files for recording in inventory.recordings] == [
        {"audio": f"{first}.wav", "video": f"{first}.3gp"},
        {"audio": f"{second}.caf", "video": f"{second}.flv"},
    ]
    assert [line.item for line in inventory.excluded] == [rf"{tmp_path}/\xe9.wav"]
