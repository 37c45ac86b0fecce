import numpy as np
import pytest

from affectflow.config.views import MocapView
from affectflow.errors import UnusableError
from affectflow.features import mocap

HEADER = ["Frame# Time" + " CH1" * 55, " ".join(f"X{n:02d} Y{n:02d} Z{n:02d}" for n in range(55))]


def format_lines(positions):
    return HEADER + [
        " ".join([str(1481 + n), f"{(1481 + n) / 120:.5f}", *(f"{value:.5f}" for value in row)])
        for n, row in enumerate(positions)
    ]


def read_frames(tmp_path, text):
    (tmp_path / "turn.txt").write_bytes(text.replace("nan", "NaN").encode())
    return mocap.Extractor(MocapView()).extract_frames({"mocap": str(tmp_path / "turn.txt")})


def compute_features(tmp_path, positions):
    features = mocap.summarise_markers(read_frames(tmp_path, "\n".join(format_lines(positions))))
    return dict(zip(*features, strict=True))


@pytest.fixture
def positions():
    return np.random.default_rng(0).normal(20, 5, (60, 165)).round(5)


def test_features_equal_numpys_around_a_gap(tmp_path, positions):
    positions[20:30, 3:6] = np.nan
    features = compute_features(tmp_path, positions)
    assert len(features) == 1320
    for name, column in (("CH1_x", 0), ("CH2_y", 4), ("TNOSE_x", 81), ("RHD_z", 164)):
        mask = ~np.isnan(positions[:, column])
        values = positions[mask, column]
        low, high = np.quantile(values, [0.25, 0.75])
        cubic = np.polyfit(np.linspace(0, 1, 60)[mask], values, 3)[2::-1]
        actual = [value for key, value in features.items() if key.startswith(f"{name}__")]
        expected = [values.mean(), values.std(), low, high, high - low, *cubic]
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-3)


def test_any_whitespace_and_line_ending(tmp_path, positions):
    frames = read_frames(
        tmp_path, " \r\n".join(format_lines(positions)).replace(" 2", " \t2") + "\r\n\r\n"
    )
    np.testing.assert_allclose(frames.values, positions, rtol=1e-6)
    np.testing.assert_allclose(frames.times, np.arange(60) / 120, atol=1e-5)


def test_a_constant_marker_is_finite_and_a_missing_one_is_nan(tmp_path, positions):
    positions[:, 81:84] = 0
    positions[:, 0:3] = positions[20:, 3:6] = np.nan
    features = compute_features(tmp_path, positions)
    assert features["TNOSE_x__std"] == features["TNOSE_x__poly3"] == 0
    nan_names = [name for name, value in features.items() if np.isnan(value)]
    assert len(nan_names) == 48
    assert {name[:3] for name in nan_names} == {"CH1", "CH2"}


def test_a_turn_with_too_many_missing_markers_is_unusable(tmp_path, positions):
    positions[:, :60] = np.nan
    with pytest.raises(UnusableError, match="20 of the 55 markers"):
        compute_features(tmp_path, positions)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows[:2], "no frames"),
        (lambda rows: [], "no frames"),
        (lambda rows: [*rows[:-1], rows[-1][:12]], "row 60 has 2 values, not 167"),
        (lambda rows: [*rows[:-1], rows[-1] + "x"], "cannot be read"),
        (lambda rows: rows + rows[2:], "do not rise"),
    ],
)
def test_an_invalid_file_raises_with_its_cause(tmp_path, positions, damage, message):
    with pytest.raises(UnusableError, match=message):
        read_frames(tmp_path, "\n".join(damage(format_lines(positions))))
