import numpy as np
import pytest

from affectflow.config.views import MeshView
from affectflow.core.types import Cut
from affectflow.errors import UnusableError
from affectflow.features.base import Frames
from affectflow.features.extract import FeatureRows, summarise_frames
from affectflow.features.face.summary import summarise_face

NAMES = ("smile", "flow_mean")


def summarise_smile(times, smile):
    features = summarise_face(Frames(times, NAMES, np.stack([smile, smile], axis=1)))
    return dict(zip(*features, strict=True))


@pytest.mark.parametrize("rate", [12.5, 25, 60])
def test_deltas_are_per_40_ms_at_any_frame_rate(rate):
    times = np.arange(20 * rate) / rate
    features = summarise_smile(times, np.sin(times))
    assert features["smile_de__max"] == pytest.approx(0.04, rel=0.02)
    assert features["smile_de__var"] == pytest.approx(0.04**2 / 2, rel=0.05)
    assert features["smile__max"] == pytest.approx(1, rel=0.01)


def test_a_gap_is_neither_zeros_nor_a_jump():
    features = summarise_smile(
        np.arange(9) / 25, np.array([1, 1, 1, np.nan, np.nan, np.nan, 3, 3, 3])
    )
    assert (features["smile__min"], features["smile__mean"]) == (1, 2)
    assert features["smile_de__max"] == 0


@pytest.mark.parametrize(("face_count", "count"), [(0, 0), (0, 9), (1, 1), (4, 20)])
def test_too_few_face_frames_are_unusable(face_count, count):
    with pytest.raises(UnusableError, match=f"found in {face_count} of {count}"):
        summarise_smile(np.arange(count) / 25, np.where(np.arange(count) < face_count, 1, np.nan))


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (0.2, 0.8, [0.25, 0.5, 0.75]),
        (0.3, 0.4, [0.25, 0.5]),
        (0.45, 0.65, [0.5, 0.75]),
        (1.1, 1.2, [0.75, 1]),
        (1.4, 1.6, []),
        (2.9, 3.1, [3]),
    ],
)
def test_a_short_segment_takes_the_two_nearest_frames_if_they_are_close(start, end, expected):
    times = np.array([0, 0.25, 0.5, 0.75, 1, 3])
    selected = Frames(times, ("time",), times[:, None]).select_nearest(start, end)
    assert selected.times.tolist() == selected.values[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(0.2, 0.45, [0, 0.25, 0.5]), (0.4, 0.6, [0.5]), (0.51, 0.6, []), (0.26, 0.3, [0, 0.25, 0.5])],
)
def test_a_short_segment_is_extended_only_if_it_shows_the_face(start, end, expected):
    frames = Frames(np.arange(5) / 4, ("smile",), np.array([[1], [1], [np.nan], [1], [1]]))
    assert frames.select_nearest(start, end).times.tolist() == expected


def test_a_segment_between_two_measured_frames_gets_features():
    frames, rows = (
        Frames(np.arange(3) / 4, NAMES, np.repeat([[1.0], [2], [4]], 2, 1)),
        FeatureRows(),
    )
    summarise_frames(MeshView(), frames, [Cut("a", "a", "a", "a.mp4", 0.3, 0.4, False, "")], rows)
    assert rows.to_table()["smile__mean"].tolist() == [3]
