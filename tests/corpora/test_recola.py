"""The RECOLA reader, on synthetic directories that follow the documented layout."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.corpora import RecolaCorpus
from affectflow.core.types import Span
from affectflow.corpora import recola
from affectflow.corpora.recola.tables import read_ratings
from affectflow.corpora.registry import scan_corpus
from affectflow.errors import InputError

APPLE_DOUBLE = b"\x00\x05\x16\x07\xff\xfe"
AROUSAL = "RECOLA-Annotation/emotional_behaviour/arousal"
WAV = "RECOLA-Audio-recordings"


def create_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def format_ratings(get_ratings, seconds=10):
    """Format a ratings file. `get_ratings(time)` returns the six raters' values."""
    times = [step * 4 / 100 for step in range(25 * seconds + 1)]
    rows = [";".join([f"{time:.2f}", *map(str, get_ratings(time))]) for time in times]
    return "\n".join(["time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3", *rows, ""])


def format_gold_standard(value):
    head = "@relation GOLDSTANDARD\n\n@attribute Instance_name string\n"
    head += "@attribute frameTime numeric\n@attribute GoldStandard numeric\n\n\n@data\n\n"
    return head + "".join(f"train_1,{step * 0.04:g},{value}\n" for step in range(251))


HIGH, LOW = format_ratings(lambda _: [0.2] * 6), format_ratings(lambda _: [-0.2] * 6)


def scan_release(root, **settings):
    return recola.scan_recordings(RecolaCorpus(path=root, **{"views": {}} | settings))


def annotate_cuts(root, cuts, **settings):
    segments = pd.DataFrame(cuts, columns=["recording", "start", "end"])
    corpus = RecolaCorpus(path=root, **{"lag": 0} | settings)
    return recola.annotate_segments(corpus, scan_release(root, **settings), segments)


def annotate_trace(root, get_ratings, windows, **settings):
    create_files(root, {f"{WAV}/P16.wav": "", f"{AROUSAL}/P16.csv": format_ratings(get_ratings)})
    return annotate_cuts(root, [("P16", *window) for window in windows], **settings)


@pytest.mark.parametrize(
    "transform_path",
    [
        str,
        lambda name: name.replace("-", "_"),
        lambda name: name.lower(),
        lambda name: f"{name.partition('/')[0]}/{name}",
        lambda name: f"downloads/RECOLA/{name}",
    ],
)
def test_public_modules_in_any_spelling(tmp_path, transform_path):
    sources = {
        "audio": f"{WAV}/P16.wav",
        "video": "RECOLA-Video-recordings/P16.mp4",
        "frame_times": "RECOLA-Video-timings/P16.csv",
        "shipped_audio": "RECOLA-Audio-features/P16.arff",
        "shipped_video": "RECOLA-Video-features/P16.arff",
    }
    remaining = [
        "RECOLA-Audio-probas/P16.arff",
        "RECOLA-Biosignals-recordings/P16.csv",
        "RECOLA-Annotation/social_behaviour/dominance/P16.csv",
        f"{WAV}/._P16.wav",
        f"{AROUSAL}/._P19.csv",
    ]
    files = dict.fromkeys([*sources.values(), *remaining], APPLE_DOUBLE)
    files |= {f"{AROUSAL}/P16.csv": HIGH, f"{AROUSAL.replace('arousal', 'valence')}/P16.csv": LOW}
    create_files(tmp_path, {transform_path(name): content for name, content in files.items()})

    inventory = scan_release(tmp_path)
    (recording,) = inventory.recordings
    assert recording.files == {
        key: str(tmp_path / transform_path(name)) for key, name in sources.items()
    }
    assert not inventory.excluded
    assert "1 recordings, 1 rated (published: 23" in inventory.notes[0]
    labels = annotate_cuts(tmp_path, [("P16", 1, 2)]).iloc[0]
    assert (labels.speaker, labels.arousal, labels.valence) == ("P16", "positive", "negative")
    assert recola.recognise_path(tmp_path)


@pytest.mark.parametrize(
    ("audio", "individual"),
    [
        ("recordings_audio", "ratings_individual"),
        ("recordings_audio", "labels/individual"),
        ("recordings/audio", "labels/individual_ratings"),
    ],
)
def test_avec_packages_with_their_unrated_test_part(tmp_path, audio, individual):
    files = {f"{audio}/{name}.wav": "" for name in ("train_1", "dev_1", "test_1")}
    files |= {f"{individual}/arousal/train_1.csv": HIGH, f"{individual}/arousal/dev_1.csv": LOW}
    files |= {"recordings_video/dev_1.mp4": "", "recordings_video_frame_time/dev_1.csv": ""}
    files |= {"features_audio/arousal/dev_1.arff": "", "features/video/AU/arousal/dev_1.csv": ""}
    create_files(tmp_path, files)
    inventory = scan_release(tmp_path)
    assert set(inventory.recordings[0].files) == {"audio", "video", "frame_times"}
    assert "3 recordings, 2 rated (published: 27, 18 rated)" in inventory.notes[0]
    labels = annotate_cuts(tmp_path, [("train_1", 0, 1), ("test_1", 0, 1), ("dev_1", 0, 1)])
    assert labels["arousal"].fillna("").tolist() == ["positive", "", "negative"]
    assert labels["arousal_votes_positive"].tolist() == [6, 0, 0]


@pytest.mark.parametrize("directory", ["ratings_gold_standard", "labels/gs_created"])
def test_the_gold_standard_is_used_on_request_or_as_a_fallback(tmp_path, directory):
    cut = [("train_1", 1, 2)]
    create_files(
        tmp_path,
        {
            "recordings_audio/train_1.wav": "",
            f"{directory}/arousal/train_1.arff": format_gold_standard(-0.1),
        },
    )
    gold_only = annotate_cuts(tmp_path, cut)
    assert gold_only["arousal_rating"][0] == -0.1
    assert "arousal_votes_negative" not in gold_only
    assert "gold standard" in " ".join(scan_release(tmp_path).notes)
    create_files(tmp_path, {"ratings_individual/arousal/train_1.csv": HIGH})
    assert annotate_cuts(tmp_path, cut)["arousal"][0] == "positive"
    assert annotate_cuts(tmp_path, cut, ratings="gold")["arousal"][0] == "negative"


def test_the_two_packages_are_never_pooled(tmp_path):
    create_files(tmp_path, {f"{WAV}/P16.wav": "", "avec/recordings_audio/train_1.wav": ""})
    with pytest.raises(InputError, match="same people under other names"):
        scan_release(tmp_path)


def test_duplicate_files_are_listed_or_rejected(tmp_path):
    create_files(tmp_path, {f"a/{WAV}/P16.wav": "", f"a/{WAV}/denoised/P16.wav": ""})
    inventory = scan_release(tmp_path)
    assert inventory.recordings[0].files["audio"].endswith(f"{WAV}/P16.wav")
    assert inventory.excluded[0].item.endswith("denoised/P16.wav")
    create_files(tmp_path, {f"b/{WAV}/P16.wav": ""})
    with pytest.raises(InputError, match="are both P16's audio"):
        scan_release(tmp_path)


def test_files_join_by_name_and_video_is_the_fallback_for_audio(tmp_path):
    create_files(tmp_path, {f"{WAV}/P19.wav": "", "RECOLA-Video-recordings/P21.avi": ""})
    create_files(tmp_path, {f"{AROUSAL}/P16.csv": HIGH, f"{AROUSAL}/P19.csv": LOW})
    inventory = scan_release(tmp_path)
    assert [(r.id, r.files["audio"][-7:]) for r in inventory.recordings] == [
        ("P19", "P19.wav"),
        ("P21", "P21.avi"),
    ]
    assert inventory.excluded == [("P16", "", "has no audio or video recording")]
    assert annotate_cuts(tmp_path, [("P19", 0, 1)])["arousal"][0] == "negative"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"segmentation": "given"}, r"like RECOLA-Audio_timings/P16.csv.*holds: RECOLA-Audio-rec"),
        ({"views": {"face": {"extractor": "mesh"}}}, "Video-recordings.*view 'face' needs it"),
        ({"views": {"a": {"extractor": "shipped", "modality": "audio"}}}, "Audio-features"),
        ({"ratings": "gold"}, "ratings_gold_standard"),
    ],
)
def test_a_missing_part_is_reported_with_the_existing_contents(tmp_path, settings, message):
    create_files(tmp_path, {f"{WAV}/P16.wav": ""})
    with pytest.raises(InputError, match=message):
        scan_release(tmp_path, **settings)


def test_another_directory_is_not_recola(tmp_path):
    create_files(tmp_path, {"RECOLA-Audio-recordings.zip": "", "clips/P1.wav": ""})
    assert not recola.recognise_path(tmp_path)
    with pytest.raises(InputError, match=r"holds: RECOLA-Audio-recordings\.zip, clips"):
        scan_release(tmp_path)


def test_avec_features_are_not_mistaken_for_descriptors(tmp_path):
    create_files(
        tmp_path, {"recordings_audio/dev_1.wav": "", "features_audio/arousal/dev_1.arff": ""}
    )
    with pytest.raises(InputError, match="Extract them from the media"):
        scan_release(tmp_path, views={"audio": {"extractor": "shipped", "modality": "audio"}})


def test_turns_are_clipped_to_the_recording(tmp_path):
    turns = "start;stop\r\n8.5;12\r\n-0.1;1.25\r\n11;12\r\n3;3\r\n"
    create_files(tmp_path, {"RECOLA-Audio_timings/P16.csv": turns, f"{WAV}/P19.wav": ""})
    create_files(tmp_path, {"RECOLA-Audio_timings/P21.csv": APPLE_DOUBLE, f"{WAV}/P21.wav": ""})
    soundfile.write(tmp_path / WAV / "P16.wav", np.zeros((441000, 2)), 44100)
    inventory = scan_release(tmp_path, segmentation="given")
    (recording,) = inventory.recordings
    assert recording.spans == (Span("P16_0000", 0, 1.25), Span("P16_0002", 8.5, 10))
    assert [item for item, *_ in inventory.excluded] == ["P16_0001", "P16_0003", "P19", "P21"]
    assert not scan_release(tmp_path).recordings[0].spans


def test_turns_and_descriptors_need_no_media(tmp_path):
    create_files(tmp_path, {"RECOLA-Audio_timings/P16.csv": "start;stop\n1;2\n"})
    create_files(
        tmp_path, {"RECOLA-Video-features/P16.arff": "", "RECOLA-Video-probas/P16.arff": ""}
    )
    (recording,) = scan_release(tmp_path, segmentation="given").recordings
    assert set(recording.get_source_files("shipped_video")) == {
        "shipped_video",
        "shipped_video_faces",
    }
    assert recording.spans == (Span("P16_0000", 1, 2),)
    with pytest.raises(InputError, match="The VAD needs it"):
        scan_release(tmp_path)


def test_the_mean_gives_the_label_and_each_sign_a_vote(tmp_path):
    def get_ratings(time):
        return [0.9, -0.1, -0.1, -0.1, 0, 0] if time < 5 else [0.1, 0.2, -0.3, 0, 0, ""]

    labels = annotate_trace(tmp_path, get_ratings, [(1, 2), (6, 7)])
    assert labels["arousal_rating"].tolist() == [0.1, 0]
    assert labels["arousal"].fillna("").tolist() == ["positive", ""]
    assert labels["arousal_votes_negative"].tolist() == [3, 1]
    assert labels["arousal_votes_positive"].tolist() == [1, 2]
    assert labels["valence"].isna().all()


@pytest.mark.parametrize("lag", [3, None])
def test_lag_reads_later_ratings_and_stops_at_their_end(tmp_path, lag):
    windows = [(1, 2), (6, 8), (7.5, 9)]
    labels = annotate_trace(tmp_path, lambda time: [round(time / 10, 3)] * 6, windows, lag=lag)
    np.testing.assert_allclose(labels["arousal_rating"], [0.45, 0.95, np.nan])
    assert labels["arousal"].isna().tolist() == [False, False, True]


@given(st.lists(st.integers(-100, 100), min_size=26, max_size=26), st.data())
def test_a_rating_is_the_mean_of_the_rows_in_its_window(tmp_path_factory, trace, data):
    first = data.draw(st.integers(0, 20))
    last, lag = data.draw(st.integers(first, 25)), data.draw(st.integers(0, 5))
    root = tmp_path_factory.mktemp("recola")
    text = format_ratings(lambda time: [trace[round(time * 25)] / 100] * 6, seconds=1)
    create_files(root, {f"{WAV}/P16.wav": "", f"{AROUSAL}/P16.csv": text})
    labels = annotate_cuts(root, [("P16", first * 0.04, last * 0.04)], lag=lag * 0.04)
    inside = trace[first + lag : last + lag + 1]
    assert labels["arousal_rating"][0] == pytest.approx(np.mean(inside) / 100, abs=1e-8)
    assert labels["arousal"].isna()[0] == (sum(inside) == 0)


@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(";", ","),
        lambda text: text.replace("FF3", "FF3;mean").replace("2\n", "2;0.9\n"),
    ],
)
def test_ratings_saved_by_a_spreadsheet_are_parsed(tmp_path, transform_text):
    create_files(tmp_path, {"P16.csv": transform_text(HIGH)})
    times, values, _ = read_ratings(tmp_path / "P16.csv")
    np.testing.assert_allclose(times, np.arange(251) * 0.04)
    np.testing.assert_array_equal(values, np.full((251, 6), 0.2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time;FM1\n0;0.1\n40;0.1\n80;0.1\n", "should be seconds"),
        ("time;FM1\n0;0.1\n0.04;high\n", "line 3"),
        ("time;FM1\n0;0.1\n;0.1\n", "line 3: the time is missing"),
        ("time;FM1\n0;inf\n0.04;0.1\n", "line 2: .* infinite"),
        ("time;FM1\n", "holds no ratings"),
    ],
)
def test_malformed_ratings_raise_with_the_cause(tmp_path, text, message):
    create_files(tmp_path, {"P16.csv": text})
    with pytest.raises(InputError, match=message):
        read_ratings(tmp_path / "P16.csv")


@pytest.mark.parametrize("suffix", ["csv", "xls"])
def test_dyads_come_from_the_metadata(tmp_path, suffix):
    rows = [["User", "Group_id", "Langue"], [16, 7, "Français"], [17, 7, ""], [19, 8, ""]]
    rows += [["", "", ""], ["mean", "", ""]]
    path = f"RECOLA-Metadata/recola_user_info.{suffix}"
    create_files(tmp_path, {f"{WAV}/P{number}.wav": "" for number in (16, 17, 19, 21)})
    create_files(
        tmp_path, {path: "\n".join(";".join(map(str, row)) for row in rows).encode("latin-1")}
    )
    if suffix == "xls":
        workbook = xlwt.Workbook()
        worksheet = workbook.add_sheet("users")
        for row, column in np.ndindex(len(rows), 3):
            worksheet.write(row, column, rows[row][column])
        workbook.save(tmp_path / path)
    labels = annotate_cuts(tmp_path, [(f"P{number}", 0, 1) for number in (16, 17, 19, 21)])
    assert labels["dyad"].tolist() == ["group 7", "group 7", "group 8", "P21"]
    assert tmp_path / path in scan_release(tmp_path).label_files


def test_unknown_dyads_give_a_note(tmp_path):
    create_files(
        tmp_path, {f"{WAV}/P16.wav": "", "RECOLA-Metadata/recola_user_info.xls": APPLE_DOUBLE}
    )
    assert "Partners are not known" in scan_release(tmp_path).notes[-1]
    assert "dyad" not in annotate_cuts(tmp_path, [("P16", 0, 1)])


def test_the_shipped_gold_standard_is_preferred_to_a_rebuilt_one(tmp_path):
    files = {"gs_1": format_gold_standard(-0.1), "gs_created": format_gold_standard(0.3)}
    create_files(
        tmp_path, {f"labels/{name}/arousal/dev_1.arff": text for name, text in files.items()}
    )
    create_files(tmp_path, {"recordings_audio/dev_1.wav": ""})
    assert annotate_cuts(tmp_path, [("dev_1", 1, 2)], ratings="gold")["arousal_rating"][0] == -0.1
    assert "gs_created" in scan_release(tmp_path, ratings="gold").excluded[0].item


def test_each_raters_mean_is_kept_beside_the_class(tmp_path):
    row = annotate_trace(tmp_path, lambda t: [t / 10, -0.1, 0, 0, 0, ""], [(1, 3)]).iloc[0]
    assert (row["arousal"], row["arousal_rating"]) == ("positive", 0.02)
    by_rater = dict(zip(row["arousal_raters"], row["arousal_ratings"], strict=True))
    assert by_rater == {"FM1": 0.2, "FM2": -0.1, "FM3": 0, "FF1": 0, "FF2": 0}


def test_a_window_has_the_ratings_at_its_time(tmp_path):
    create_files(
        tmp_path,
        {f"{WAV}/P16.wav": "", f"{AROUSAL}/P16.csv": format_ratings(lambda t: [t * t] * 6)},
    )
    settings = RecolaCorpus(path=tmp_path, segmentation="windows")
    windows = pd.DataFrame({"recording": "P16", "time": [0, 1.2, 10, 10.4], "start": 0, "end": 11})
    labels = recola.annotate_segments(settings, scan_corpus(settings), windows)
    np.testing.assert_allclose(labels["arousal_rating"], [0, 1.44, 100, np.nan])
