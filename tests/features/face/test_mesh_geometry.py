import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from affectflow.features.face.mesh import geometry


def make_frontal_head():
    """Return random points, except those that define the head's axes. Camera y is down, z away."""
    points = np.random.default_rng(0).normal(size=(468, 3))
    points[geometry.RIGHT_SIDE], points[geometry.LEFT_SIDE] = (-1, 0, 0), (1, 0, 0)
    points[geometry.ABOVE], points[geometry.BELOW] = (0, -1, 0), (0, 1, 0)
    return points


def measure_by_name(points):
    return dict(zip(geometry.MEASURE_NAMES, geometry.compute_measures(points), strict=True))


def test_lengths_are_in_units_of_the_eyes_outer_corners():
    points = make_frontal_head()
    points[61], points[291] = (-0.6, 1.4, 0), (0.6, 1.4, 0)
    assert measure_by_name(points)["mouth_width"] == pytest.approx(1.2 / 2)
    assert measure_by_name(points)["mouth_corner_height"] == pytest.approx(-0.4 / 2)


@given(st.floats(-70, 70), st.floats(-70, 70), st.floats(-170, 170), st.floats(0.1, 500))
def test_head_motion_changes_the_pose_alone(yaw, pitch, roll, size):
    frontal = make_frontal_head()
    rotation = Rotation.from_euler("xyz", [-pitch, yaw, -roll], degrees=True)
    moved = size * rotation.apply(frontal) + (300, -20, 5)
    expected = [*geometry.compute_measures(frontal)[:-3], yaw, pitch, roll]
    np.testing.assert_allclose(geometry.compute_measures(moved), expected, atol=1e-6)
    np.testing.assert_allclose(
        geometry.compute_markers(moved), geometry.compute_markers(frontal), atol=1e-6
    )


def test_angles_are_positive_to_the_persons_right_and_up():
    rotation = Rotation.from_euler("xyz", [-10, 10, -10], degrees=True)
    assert all(
        measure_by_name(rotation.apply(make_frontal_head()))[angle] > 0
        for angle in ("yaw", "pitch", "roll")
    )
    nose, crown = rotation.apply([(0, 0, -1), (0, -1, 0)])
    # Their right is the image's left.
    assert nose[0] < 0 and nose[1] < 0 and crown[0] < 0


def test_there_are_55_different_markers():
    assert len({point for points in geometry.MARKERS.values() for point in points}) == 55
