import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features.face.tracking import (
    FaceTracker,
    RotatedBox,
    compute_head_flow,
    is_candidate,
)

SPEAKER, PARTNER = RotatedBox(100, 100, 80), RotatedBox(300, 100, 75)
POSTER, PASSER_BY = RotatedBox(250, 30, 30), RotatedBox(400, 100, 200)


def track_boxes(frames):
    """Return the speaker's box in each frame, or None."""
    tracker = FaceTracker()
    indices = [tracker.select_face(faces) for faces in frames]
    rows = zip(frames, indices, tracker.get_speaker_mask(), strict=True)
    return [faces[index] if is_speaker else None for faces, index, is_speaker in rows]


def test_the_primary_track_survives_a_slightly_larger_face():
    larger_partner = PARTNER.scale_side(1.3)
    assert (
        track_boxes([[PARTNER, SPEAKER], [larger_partner, SPEAKER], [SPEAKER, larger_partner]])
        == [SPEAKER] * 3
    )


def test_another_face_never_replaces_an_absent_speaker():
    frames = [[SPEAKER, PARTNER]] * 4 + [[PARTNER]] * 3 + [[]] + [[PARTNER, SPEAKER]]
    assert track_boxes(frames) == [SPEAKER] * 4 + [None] * 4 + [SPEAKER]


def test_a_larger_face_replaces_a_small_one_that_was_seen_first():
    assert track_boxes([[POSTER]] * 10 + [[POSTER, SPEAKER]] * 5) == [None] * 10 + [SPEAKER] * 5


def test_a_transient_larger_face_leaves_a_gap():
    frames = [[SPEAKER]] * 5 + [[SPEAKER, PASSER_BY]] * 3 + [[SPEAKER]] * 50
    assert track_boxes(frames) == [SPEAKER] * 5 + [None] * 3 + [SPEAKER] * 50


def test_a_stale_track_is_dropped():
    frames = [[SPEAKER, PARTNER]] + [[SPEAKER]] * 100 + [[], [PARTNER]]
    assert track_boxes(frames)[-1] == PARTNER


def test_a_passer_by_is_not_ambiguous_at_a_low_frame_rate():
    tracker = FaceTracker(stride=8)
    for boxes in [[SPEAKER, PARTNER]] * 2 + [[SPEAKER]] * 110:
        tracker.select_face(boxes)
    assert not tracker.is_ambiguous


def test_only_a_persistent_face_of_similar_size_is_ambiguous():
    for other, is_ambiguous in [(PARTNER, True), (POSTER, False)]:
        tracker = FaceTracker()
        for _ in range(5):
            tracker.select_face([SPEAKER, other])
        assert tracker.is_ambiguous == is_ambiguous


boxes = st.builds(RotatedBox, st.floats(0, 1000), st.floats(0, 1000), st.floats(1, 1000))


@given(st.lists(st.none() | boxes, min_size=1))
def test_a_single_face_is_always_selected(faces):
    assert track_boxes([[face] if face else [] for face in faces]) == faces


@given(st.lists(st.lists(boxes, min_size=1, max_size=3), max_size=6))
def test_only_a_candidate_is_ever_selected(frames):
    tracker = FaceTracker()
    assert all(is_candidate(faces[tracker.select_face(faces)], faces) for faces in frames)


# Each pixel holds the coordinates of its centre.
COORDINATES = np.dstack(np.meshgrid(np.arange(400), np.arange(300))).astype(np.float32) + 0.5


@given(st.floats(150, 250), st.floats(120, 180), st.floats(8, 150), st.floats(-3.2, 3.2))
def test_a_crop_samples_the_pixels_of_its_affine_transform(x, y, side, angle):
    box = RotatedBox(x, y, side, angle)
    centres = (np.arange(16) + 0.5) / 16
    inside = np.dstack([*np.meshgrid(centres, centres), np.ones((16, 16))])
    error = np.abs(box.crop_image(COORDINATES, 16) - inside @ box.to_affine().T).max()
    assert error < 0.3


@given(st.floats(-2000, 2000), st.floats(-2000, 2000), st.floats(1, 5000))
def test_a_box_may_lie_outside_the_image(x, y, side):
    crop = RotatedBox(x, y, side).crop_image(np.full((30, 40, 3), 7, np.uint8), 16)
    np.testing.assert_array_equal(crop, np.full((16, 16, 3), 7))


def make_texture(size):
    coarse = np.random.default_rng(0).integers(256, size=(30, 30, 3), dtype=np.uint8)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(("size", "shift"), [(200, 0), (200, 1), (200, 4), (800, 4), (800, 16)])
def test_a_shift_is_measured_in_face_heights(size, shift):
    previous, face = make_texture(size), RotatedBox(size / 2, size / 2, size / 2)
    mean, deviation = compute_head_flow(np.roll(previous, shift, axis=1), previous, face)
    assert mean == pytest.approx(shift / face.side, rel=0.1, abs=2e-4)
    assert deviation < 0.3 * mean + 1e-3


def test_motion_away_from_the_head_does_not_count():
    previous = make_texture(400)
    image = previous.copy()
    image[:, 200:] = np.roll(previous[:, 200:], 5, axis=0)
    assert compute_head_flow(image, previous, RotatedBox(100, 200, 100))[0] < 2e-4
    assert compute_head_flow(image, previous, RotatedBox(200, 200, 100)) == pytest.approx(
        [0.025] * 2, rel=0.2
    )
