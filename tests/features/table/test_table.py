import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.views import TableView
from affectflow.errors import InputError
from affectflow.features.table import read_table_view

CLEAN = "segment,x,y2\nb,1.5,-2\na,0.25,\n"
EXPECTED = {"a": [0.25, np.nan], "b": [1.5, -2]}


def make_file_cuts(*files):
    names = [file.removesuffix(".wav").removeprefix("data/") for file in files]
    return pd.DataFrame(
        {"segment": names, "file": files, "start": 0.0, "end": 2.0, "is_full_file": True}
    )


def make_half_cuts(**columns):
    cuts = {
        "segment": ["one", "two"],
        "start": [0.0, 1.0],
        "end": [1.0, 2.0],
        "is_full_file": False,
    }
    return pd.DataFrame({**cuts, "file": "data/talk.wav", **columns})


def load_view(path, cuts=None, **settings):
    cuts = make_file_cuts("data/a.wav", "data/b.wav") if cuts is None else cuts
    features, excluded = read_table_view(TableView(path=path, **settings), cuts)
    return features.set_index("segment"), excluded


def load_text(tmp_path, text, cuts=None):
    (tmp_path / "features.csv").write_bytes(text.encode())
    return load_view(tmp_path / "features.csv", cuts)


def assert_rows(features, expected):
    assert features.index.tolist() == list(expected)
    np.testing.assert_array_equal(features, np.array(list(expected.values()), np.float32))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("segment", "Segment"),
        "My features\n\n" + CLEAN + ",,\n",
        CLEAN + CLEAN,
        CLEAN.replace("25,", "25,NA"),
        CLEAN.replace("25,", "25,inf"),
        CLEAN.replace("\n", ",\n"),
        '"","segment","x","y2"\n"1","b",1.5,-2\n"2","a",0.25,NA\n',
        "file,x,y2\nC:\\clips\\B.MP4,1.5,-2\n/elsewhere/a.wav,0.25,\n",
    ],
)
def test_common_csv_dialects_are_parsed(tmp_path, text):
    features, _ = load_text(tmp_path, text)
    assert features.columns.tolist() == ["x", "y2"]
    assert_rows(features, EXPECTED)


def test_xlsx_and_parquet(tmp_path):
    table = pd.DataFrame({"segment": ["b", "a"], "x": [1.5, 0.25], "y2": [-2, None]})
    table.to_excel(tmp_path / "t.xlsx")
    table.set_index("segment").to_parquet(tmp_path / "t.parquet")
    assert_rows(load_view(tmp_path / "t.xlsx")[0], EXPECTED)
    assert_rows(load_view(tmp_path / "t.parquet")[0], EXPECTED)


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=2),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, values, dialect):
    table = pd.DataFrame({"segment": ["a", "b"], "x": values})
    text = table.to_csv(index=False, sep=dialect[0], decimal=dialect[1])
    assert load_text(tmp_path_factory.mktemp("table"), text)[0]["x"].tolist() == values


def test_label_id_and_text_columns_are_excluded(tmp_path):
    text = ",segment,Label,speaker_id,note,x\n0,a,1,7,hi,3\n1,b,0,8,ho,\n2,c,0,8,hm,4\n"
    features, excluded = load_text(tmp_path, text)
    assert_rows(features, {"a": [3]})
    dropped = [item.split("'")[1] for item, *_ in excluded[:4]]
    assert dropped == ["column_1", "Label", "speaker_id", "note"]
    assert excluded[4] == ("c", "", "line 4 of features.csv matches no segment")
    assert excluded[5].item == "b"


def test_ids_match_with_or_without_leading_zeros(tmp_path):
    features, _ = load_text(
        tmp_path, "segment,x\n01,1\n1,2\n7,3\n", make_file_cuts("1", "01", "007")
    )
    assert_rows(features, {"1": [2], "01": [1], "007": [3]})


def test_files_with_one_name_are_distinguished_by_directory(tmp_path):
    cuts = make_file_cuts("data/anna/1.wav", "data/bob/1.wav", "data/bob/2.wav")
    text = "file,x\nold/bob/1.wav,2\nold/anna/1.wav,1\nold/anna/2.wav,9\n"
    assert_rows(load_text(tmp_path, text, cuts)[0], {"anna/1": [1], "bob/1": [2]})
    with pytest.raises(InputError, match="Name the directory too"):
        load_text(tmp_path, "file,x\n1.wav,1\n", cuts)


def test_ravdess_videos_match_their_audio(tmp_path):
    text = "file,x\n02-01-01-01-01-01-01.mp4,2\n01-01-01-01-01-01-01.mp4,1\n"
    assert load_text(tmp_path, text, make_file_cuts("03-01-01-01-01-01-01.wav"))[0][
        "x"
    ].tolist() == [1]


@pytest.mark.parametrize("time", ["{}", "0 days 00:00:0{}"])
def test_cut_recordings_match_by_time(tmp_path, time):
    rows = [f"talk.wav,{time.format(n)},{time.format(n + 1)},{n + 5}\n" for n in (1, 0, 2)]
    features, excluded = load_text(tmp_path, "file,start,end,x\n" + "".join(rows), make_half_cuts())
    assert_rows(features, {"one": [5], "two": [6]})
    assert len(excluded) == 1


@pytest.mark.parametrize(
    ("key", "values"), [("channel", [1, 2]), ("time", [0.4, 0.8]), ("time", [0.04, 0.08])]
)
def test_a_channel_or_a_windows_time_is_a_key_and_no_feature(tmp_path, key, values):
    cuts = make_half_cuts(start=0.0, end=2.0, is_full_file=key == "channel", **{key: values})
    text = f"file,{key},x\ntalk.wav,{values[1]},6\ntalk.wav,{values[0]},5\n"
    assert_rows(load_text(tmp_path, text, cuts)[0], {"one": [5], "two": [6]})


def test_channels_are_named_as_in_a_manifest(tmp_path):
    cuts = make_half_cuts(start=0.0, end=2.0, is_full_file=True, channel=[1, 2])
    text = "File,Channel,x\ntalk.wav,Right,6\ntalk.wav,left,5\n"
    assert_rows(load_text(tmp_path, text, cuts)[0], {"one": [5], "two": [6]})
    with pytest.raises(InputError, match="line 2: '0' is no channel"):
        load_text(tmp_path, "file,channel,x\ntalk.wav,0,5\ntalk.wav,1,6\n", cuts)


def test_time_stays_a_feature_without_windows(tmp_path):
    features, _ = load_text(tmp_path, "segment,time\none,3\ntwo,7\n", make_half_cuts(time=np.nan))
    assert_rows(features, {"one": [3], "two": [7]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clip,x\na,1\n", "no header with file or segment"),
        ("segment,x\nq,1\n", r"no row matches.*\['q'\].*\['a', 'b'\]"),
        ("segment,x\n", "no column of features"),
        ("segment,x\na,1\na,2\n", "lines 2 and 3 give different features"),
        ("segment,x\na,1\n\nb,oops\n", "line 4, column 'x'"),
        ("segment,x,x\na,1,2\n", "'x' twice"),
        ("segment;x;z\na;1.234;0,5\n", "may group thousands"),
        ("segment,label\na,1\n", "no column of features"),
    ],
)
def test_an_invalid_table_raises_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


def test_a_file_level_row_does_not_match_its_segments(tmp_path):
    with pytest.raises(InputError, match="cut into segments"):
        load_text(tmp_path, "file,x\ntalk.wav,1\n", make_half_cuts())


def write_openface(path, units, failed=()):
    rows = [
        f"{n + 1}, 0, {n / 4:.3f}, 0.9, {int(n not in failed)}, 55, 0, {unit * (n not in failed)}"
        for n, unit in enumerate(units)
    ]
    header = "frame, face_id, timestamp, confidence, success, x_0, pose_Rx, AU12_r"
    path.write_text("\n".join([header, *rows]))


def write_pyfeat(path, units, **columns):
    table = {"FaceRectWidth": 90, "FaceRectHeight": 90, "FaceScore": 0.99, "AU12": units}
    table |= {"Yaw": 0.0, "input": "talk.mp4", "frame": range(len(units)), **columns}
    pd.DataFrame(table).to_csv(path)


def test_openface_frames_are_cut_and_failures_are_gaps(tmp_path):
    write_openface(tmp_path / "talk.csv", [1, 2, 3, 4, 5, 6, 7, 8], failed=[0])
    write_openface(tmp_path / "other.csv", [1])
    features, excluded = load_view(tmp_path, make_half_cuts())
    assert features.shape == (2, 20)
    assert features["AU12_r__min"].tolist() == [2, 5]
    assert features["AU12_r__mean"].tolist() == [3, 6.5]
    assert excluded == [("other.csv", "", "matches no recording")]


def test_unread_files_in_a_directory_are_named(tmp_path):
    (tmp_path / "b.txt").write_text("Video analysis detailed log\n\nVideo Time\tHappy\n")
    (tmp_path / ".DS_Store").touch()
    with pytest.raises(InputError, match=r"b\.txt.*OpenFace and py-feat"):
        load_view(tmp_path)
    write_openface(tmp_path / "a.csv", [1, 2, 3])
    features, excluded = load_view(tmp_path)
    assert features.index.tolist() == ["a"]
    assert [(item, reason[:8]) for item, _, reason in excluded] == [("b.txt", "not read")]


def test_a_segment_without_a_face_or_frames_is_excluded(tmp_path):
    for units, failed in (([1] * 8, range(4, 8)), ([1] * 4, ())):
        write_openface(tmp_path / "talk.csv", units, failed)
        features, excluded = load_view(tmp_path, make_half_cuts())
        assert (features.index.tolist(), excluded[0].item) == (["one"], "two")


@pytest.mark.parametrize("write", [write_openface, write_pyfeat])
def test_corpus_frame_times_override_a_constant_rate(tmp_path, write):
    (tmp_path / "frames").mkdir()
    write(tmp_path / "frames/camera.csv", [1, 2, 3, 4])
    (tmp_path / "times.csv").write_text("frame;time in seconds\n1;0\n2;0.25\n3;1.25\n4;1.5\n")
    cuts = make_half_cuts(video="data/camera.mp4", frame_times=str(tmp_path / "times.csv"))
    column = "AU12_r__max" if write is write_openface else "AU12__max"
    assert load_view(tmp_path / "frames", cuts)[0][column].tolist() == [2, 4]


def test_pyfeat_needs_a_rate_to_be_cut_and_keeps_the_largest_face(tmp_path):
    columns = {"frame": [0, 1, 1, 2, 3], "FaceRectWidth": [90, 20, 90, 90, 90]}
    write_pyfeat(tmp_path / "talk.csv", [1, 9, 2, 3, 4], **columns)
    assert load_view(tmp_path, make_file_cuts("data/talk.wav"))[0]["AU12__mean"].tolist() == [2.5]
    assert load_view(tmp_path, make_half_cuts(), frame_rate=2)[0]["AU12__mean"].tolist() == [
        1.5,
        3.5,
    ]
    with pytest.raises(InputError, match="frame_rate"):
        load_view(tmp_path, make_half_cuts())


def test_one_invalid_file_is_excluded_but_mixed_tools_are_rejected(tmp_path):
    write_openface(tmp_path / "a.csv", [1, 2])
    (tmp_path / "b.csv").write_text("")
    features, excluded = load_view(tmp_path)
    assert (features.index.tolist(), excluded[0].item) == (["a"], "b.csv")
    write_pyfeat(tmp_path / "b.csv", [1, 2])
    with pytest.raises(InputError, match="other action units"):
        load_view(tmp_path)


ARFF = "% made\n@relation r\n@attribute name string\n@attribute pitch numeric\n"
ARFF += "@attribute class numeric\n\n@data\n\n'a.wav',1.2e+02,?\n{}'b.wav',1.3e+02,?\n"


@pytest.mark.parametrize(
    "content",
    [
        b"name;frameIndex;frameTime;pitch\n'a.wav';0;0.000;1.2e+02\n'b.wav';0;0.000;1.3e+02\n",
        ARFF.format("").encode(),
        ARFF.format("% a comment, with, commas, in it\n").encode(),
        b"file\tpitch\tjitter\na.wav\t120\t--undefined--\nb.wav\t130\t#NULL!\n",
        "file\tpitch\r\na.wav\t120\r\nb.wav\t130\r\n".encode("utf-16"),
        b"file,start,end,pitch\na.wav,0 days,NaT,120\nb.wav,0 days,0 days 00:00:02,130\n",
    ],
)
def test_tables_of_other_tools(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert load_view(tmp_path / "t.csv")[0].to_dict("list") == {"pitch": [120, 130]}


def test_times_under_other_names_are_keys_and_no_features(tmp_path):
    text = "file,start_time,end_time,x\ntalk.wav,1,2,6\ntalk.wav,0,1,5\n"
    assert_rows(load_text(tmp_path, text, make_half_cuts())[0], {"one": [5], "two": [6]})


@given(st.integers(0, 2**32 - 1), st.integers(60, 300))
def test_a_row_index_column_is_detected_by_its_values(tmp_path_factory, seed, rows):
    rng, order = np.random.default_rng(seed), np.arange(rows)
    counts = {
        "shuffled": rng.permutation(rows) + 20240000,
        "scaled": rng.permutation(rows) / rows,
        "filtered": rng.permutation(rows + rows // 4)[:rows],
        "restarting": order % 20,
    }
    measures = {
        "normal": rng.normal(size=rows),
        "rounded": rng.normal(size=rows).round(2),
        "words": rng.poisson(9, rows),
        "samples": rng.integers(16000, 80000, rows),
        "flag": rng.integers(2, size=rows),
        "constant": 1,
    }
    names = [f"s{row}" for row in order]
    path = tmp_path_factory.getbasetemp() / "counts.csv"
    pd.DataFrame({"segment": names, **counts, **measures}).to_csv(path, index=False)
    features, excluded = load_view(path, make_file_cuts(*names))
    assert list(features) == list(measures)
    assert [exclusion.item.split("'")[1] for exclusion in excluded] == list(counts)
    # A model that was trained with such a column still gets it.
    assert "scaled" in read_table_view(TableView(path=path), make_file_cuts(*names), ["scaled"])[0]


def test_a_frame_with_more_cells_than_the_header_is_never_shifted(tmp_path):
    header, row = "frame, timestamp, pose_Rx, AU12_r\n", "{}, 0.04, 0.11, 2.75"
    rows = [row.format(frame) for frame in (1, 2)]
    (tmp_path / "a.csv").write_text(header + "\n".join(rows).replace(".", ","))
    (tmp_path / "b.csv").write_text(header + ",\n".join([*rows, ""]))
    features, excluded = load_view(tmp_path)
    assert features["AU12_r__mean"].to_dict() == {"b": 2.75}
    assert "7 cells, more than its header's 4" in excluded[0].reason


@pytest.mark.parametrize(
    "near, far",
    [
        ({"x_0": 100, "x_16": 400}, {"x_0": 900, "x_16": 1000}),
        ({"pose_Tx": -100, "pose_Tz": 500}, {"pose_Tx": 300, "pose_Tz": 1500}),
        (
            {"FaceRectX": 50, "FaceRectWidth": 122, "FaceRectHeight": 122},
            {"FaceRectX": 400, "FaceRectWidth": 119, "FaceRectHeight": 119},
        ),
        ({}, {}),
    ],
)
def test_a_face_is_tracked_by_position_when_ids_and_rows_swap(tmp_path, near, far):
    rng, rows = np.random.default_rng(0), []
    for frame in range(100):
        faces = [(frame > 40, near, 3), (frame <= 40, far, 0)]
        # For one frame only the other person is found.
        for face, position, unit in rng.permutation(faces) if frame != 70 else faces[1:]:
            jittered = {name: value + rng.normal(0, 3) for name, value in position.items()}
            rows.append({"frame": frame, "face_id": int(face), **jittered, "AU12_r": unit})
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match="several faces"):
        features, excluded = load_view(tmp_path)
    assert features.loc["a", ["AU12_r__mean", "AU12_r__range"]].tolist() == [3 * bool(near), 0]
    assert excluded[0].item == "other faces in a.csv"


def test_one_person_who_gets_a_new_id_keeps_every_frame(tmp_path):
    rows = [(1, 0, 1), (2, 0, 1), (2, 1, 1), (3, 1, 4), (4, 1, 4), (5, 1, 5)]
    table = pd.DataFrame(rows, columns=["frame", "face_id", "AU12_r"])
    with pytest.warns(UserWarning, match="several faces"):
        table.assign(x_0=100, x_16=300).to_csv(tmp_path / "a.csv", index=False)
        assert load_view(tmp_path)[0]["AU12_r__mean"].tolist() == [3]
