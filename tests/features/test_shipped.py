"""RECOLA's shipped features, from synthetic ARFF files that follow the documented layout."""

import numpy as np
import pytest

from affectflow.config.views import ShippedView
from affectflow.errors import UnusableError
from affectflow.features import shipped

UNITS = [f"AU{n}" for n in (1, 2, 4, 5, 6, 7, 9, 11, 12, 15, 17, 20, 23, 24, 25)]
STATIC = [*UNITS, "Yaw", "Pitch", "Roll", "Opt_mean", "Opt_std"]
TIMES = 0.08 + 0.04 * np.arange(50)


def write_arff(path, columns):
    head = ["% a comment", "@RELATION x", "", "@attribute name string"]
    head += [f"@ATTRIBUTE {name} NUMERIC" for name in columns]
    rows = [",".join(["'P16'", *map(str, row), "?"]) for row in zip(*columns.values(), strict=True)]
    text = "\r\n".join([*head, "@attribute class {a, b}", "", "@DATA", "", *rows])
    path.write_text(text.replace("nan", "?"))
    return str(path)


def make_random_columns(names):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0.1, 1, len(TIMES)) for name in names}


def make_video_columns(prefix="VIDEO_40_LLD_"):
    names = [f"{prefix}{name}{end}" for end in ("", "_delta") for name in STATIC]
    return {"'time in seconds'": TIMES, **make_random_columns(names)}


def read_frames(tmp_path, modality, columns, **files):
    files[f"shipped_{modality}"] = write_arff(tmp_path / "P16.arff", columns)
    return shipped.Extractor(ShippedView(modality=modality)).extract_frames(files)


def test_audio_has_650_features_and_is_cut_by_time(tmp_path):
    bases = ["F0final_sma{}", "pcm_Mag_spectralFlux_sma{}"]
    bases += [f"mfcc_sma{{}}[{n}]" for n in range(63)]
    names = [f"ComParE13_LLD_25Hz_{b.format(end)}_amean" for end in ("", "_de") for b in bases]
    columns = {
        "frameTime": TIMES,
        **make_random_columns([*names, "audio_speech_probability_lstm_vad"]),
    }
    frames = read_frames(tmp_path, "audio", columns)
    features = dict(
        zip(*shipped.summarise_descriptors(frames.select_interval(0.19, 0.41)), strict=True)
    )
    assert len(features) == 650
    inside = columns["ComParE13_LLD_25Hz_mfcc_sma_de[1]_amean"][3:9]
    assert features["mfcc_sma[1]_de__mean"] == pytest.approx(inside.mean())
    assert features["mfcc_sma[1]_de__range"] == pytest.approx(np.ptp(inside))
    assert "pcm_fftMag_spectralFlux_sma__var" in features


@pytest.mark.parametrize("prefix", ["VIDEO_40_LLD_", "video_", ""])
def test_video_has_200_features_in_any_order_and_case(tmp_path, prefix):
    columns = make_video_columns(prefix)
    shuffled = {name.lower(): columns[name] for name in reversed(columns)}
    frames = read_frames(tmp_path, "video", {"frameIndex": np.arange(50), **shuffled})
    features = dict(zip(*shipped.summarise_descriptors(frames), strict=True))
    assert len(features) == 200
    np.testing.assert_allclose(frames.times, TIMES)
    assert features["AU01__max"] == pytest.approx(columns[f"{prefix}AU1"].max())
    assert features["flow_std_de__min"] == pytest.approx(columns[f"{prefix}Opt_std_delta"].min())


@pytest.mark.parametrize("coding", ["zeros", "missing", "probability", "module"])
def test_a_frame_without_a_face_is_a_gap(tmp_path, coding):
    columns, files = make_video_columns(), {}
    presence = {"Face_detection_probability": (np.arange(50) != 10).astype(float)}
    if coding == "probability":
        columns |= presence
    elif coding == "module":
        files["shipped_video_faces"] = write_arff(
            tmp_path / "probas.arff", {"time": TIMES, **presence}
        )
    else:
        for name in list(columns)[1:]:
            columns[name][10] = 0 if coding == "zeros" else np.nan
    frames = read_frames(tmp_path, "video", columns, **files)
    gaps = dict(zip(frames.names, np.isnan(frames.values.T), strict=True))
    assert np.flatnonzero(gaps["yaw"]).tolist() == [10]
    assert np.flatnonzero(gaps["AU12_de"]).tolist() == [8, 9, 10, 11, 12]


def test_unknown_names_and_missing_times_are_unusable(tmp_path):
    columns = make_video_columns()
    columns["HeadTurn"] = columns.pop("VIDEO_40_LLD_Yaw")
    with pytest.raises(UnusableError, match=r"39 of RECOLA's 40.*HeadTurn"):
        read_frames(tmp_path, "video", columns)
    with pytest.raises(UnusableError, match="no column of rising seconds"):
        read_frames(tmp_path, "video", make_video_columns() | {"'time in seconds'": np.arange(50)})


@pytest.mark.parametrize("text", ["", "@attribute a numeric\n@data\n1,2\n", "@data\n"])
def test_a_broken_file_is_unusable(tmp_path, text):
    (tmp_path / "P16.arff").write_text(text)
    extractor = shipped.Extractor(ShippedView(modality="audio"))
    with pytest.raises(UnusableError, match="not a readable ARFF"):
        extractor.extract_frames({"shipped_audio": str(tmp_path / "P16.arff")})
