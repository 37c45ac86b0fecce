import cv2
import numpy as np
import soundfile

from affectflow.demo.face import write_face_video
from affectflow.media.file_types import detect_track_types, is_video, select_media_files


def test_probing_identifies_media_files(tmp_path):
    write_face_video(tmp_path / "phone.3gp", np.zeros(3), np.arange(3) / 25, 0)
    soundfile.write(tmp_path / "voice.au", np.zeros(800), 8000)
    for name in ("broken.3gp", "broken.wav", "notes.txt", "notes.nfo"):
        (tmp_path / name).write_text("a line of text\n" * 500)
    for name in ("photo.jpg", "photo.png"):
        cv2.imwrite(str(tmp_path / name), np.zeros((32, 32, 3), np.uint8))
    (tmp_path / "words.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nhello\n\n" * 5)
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile phone.3gp\n")
    expected = ["broken.3gp", "broken.wav", "phone.3gp", "voice.au"]
    assert select_media_files(sorted(map(str, tmp_path.iterdir()))) == [
        str(tmp_path / n) for n in expected
    ]
    assert detect_track_types(str(tmp_path / "phone.3gp")) == {"video"}
    assert detect_track_types(str(tmp_path / "voice.au")) == {"audio"}


def test_only_an_audio_suffix_rules_out_video():
    assert all(map(is_video, ["a.3gp", "a.M2TS", "a.ogg", "a"])) and not is_video("a.WAV")
