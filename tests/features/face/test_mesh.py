from itertools import islice
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from affectflow.config.views import MeshView
from affectflow.demo.face import draw_face, write_face_video, write_video
from affectflow.errors import UnusableError
from affectflow.features.face.extractor import select_speaker
from affectflow.features.face.mesh import Extractor
from affectflow.features.face.mesh.detector import FaceDetector
from affectflow.features.face.mesh.landmarks import FaceMesh
from affectflow.features.face.mesh.weights import fetch_weights, list_weight_files
from affectflow.features.face.summary import summarise_face
from affectflow.media.video import VideoReader
from affectflow.model.views import parse_view_settings

WIDE = (480, 240)
EVERY_FRAME = MeshView(frame_rate=30)


@pytest.fixture(scope="module")
def extractor():
    return Extractor(EVERY_FRAME)


@pytest.fixture
def extract_frames(extractor, tmp_path):
    """A function that encodes images as a video, and returns its descriptor frames."""

    def run(images, extractor=extractor):
        size = images[0].shape[1::-1]
        write_video(tmp_path / "v.mp4", images, np.arange(len(images)) / 25, size)
        return extractor.extract_frames({"video": str(tmp_path / "v.mp4")})

    return run


def get_column(frames, name):
    return frames.values[:, frames.names.index(name)]


def draw_scene(*faces):
    """Draw `faces`, each of which is `(x, height, smile)`."""
    image = np.full((*WIDE[::-1], 3), 110, np.uint8)
    for x, height, smile in faces:
        draw_face(image, (x, 120), height, smile, seed=1)
    return image


def detect_smiles(frames):
    """1 for a smile, 0 for none, and -1 for a gap."""
    width = get_column(frames, "mouth_width")
    return np.where(np.isnan(width), -1, width > 0.63).tolist()


def assert_invariant(extract_frames, images, scale, shift, roll, tolerance):
    height, width = images[0].shape[:2]
    # OpenCV turns anticlockwise, which tilts the head towards the person's right.
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), roll, scale)
    matrix[:, 2] += shift * height
    warp = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    moved = extract_frames(
        [cv2.warpAffine(image, matrix, (width, height), **warp) for image in images]
    )
    change = (moved.values - extract_frames(images).values)[1:].mean(axis=0)
    np.testing.assert_allclose(change[:15], 0, atol=tolerance)
    np.testing.assert_allclose(change[15:18], [0, 0, roll], atol=2.5)
    np.testing.assert_allclose(change[18:], 0, atol=0.02)


TRANSFORMS = [(0.6, 0, 0), (1.25, 0, 0), (1, 0.08, 0), (1, 0, 25), (0.8, -0.05, -15)]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_measures_of_a_drawn_face_are_invariant_to_similarity_transforms(extract_frames, transform):
    assert_invariant(extract_frames, [draw_scene((240, 150, 0.6))] * 5, *transform, tolerance=0.02)


# What MediaPipe 0.10.14's own FaceMesh(refine_landmarks=True) gives on this face's fourth frame.
STOCK_POINTS = {
    10: (201.1, 64.9, -6.2),
    152: (201.4, 205.8, 4.0),
    1: (201.3, 139.0, -29.2),
    234: (138.9, 128.0, 54.0),
    454: (261.7, 127.3, 55.5),
    33: (163.1, 108.6, 8.0),
    159: (173.6, 103.8, 0.8),
    107: (189.3, 88.3, -11.1),
    263: (237.2, 108.0, 8.6),
    386: (226.5, 103.6, 1.3),
    336: (211.9, 88.1, -11.0),
    61: (176.9, 159.8, 4.3),
    291: (224.3, 160.0, 4.7),
    0: (201.4, 157.1, -15.0),
    17: (201.1, 173.1, -9.3),
}


@pytest.fixture(scope="module")
def networks():
    detector, mesh = list_weight_files(fetch_weights(MeshView()))
    return FaceDetector(detector), FaceMesh(mesh)


def test_the_points_are_those_of_stock_mediapipe(networks):
    image, (detector, mesh) = draw_scene((200, 170, 0.5)), networks
    (box,) = detector.detect_faces(image)
    for _ in range(4):
        box, points, _ = mesh.fit_face(image, box)
    assert np.abs(points[list(STOCK_POINTS)] - list(STOCK_POINTS.values())).mean(axis=0).max() < 0.5


def test_the_boxes_are_those_of_mediapipes_detector(networks):
    # From MediaPipe 0.10.14's FaceDetectionFullRangeCpu, given the same 192 pixels.
    stock = [(131.0446, 135.3441, 133.7686, -0.0267), (369.2518, 130.4557, 75.8941, -0.0536)]
    actual = networks[0].detect_faces(draw_scene((130, 170, 1), (370, 100, 0)))
    np.testing.assert_allclose(actual, stock, atol=0.01)


def test_a_smile_is_detected_and_frames_without_a_face_are_gaps(extractor, tmp_path):
    times = np.array([0, 1, 2, 3, 4, 5, 12, 13, 14]) / 25
    write_face_video(tmp_path / "v.mp4", np.array([0, 0, 0, np.nan, np.nan, 1, 1, 1, 1]), times, 3)
    frames = extractor.extract_frames({"video": str(tmp_path / "v.mp4")})
    np.testing.assert_allclose(frames.times, times)
    assert detect_smiles(frames) == [0, 0, 0, -1, -1, 1, 1, 1, 1]
    assert np.isnan(frames.values[3:5]).all()
    # Flow needs the frame before: of the same face, and not across dropped frames.
    assert np.flatnonzero(np.isnan(get_column(frames, "flow_mean"))).tolist() == [0, 3, 4, 5, 6]
    features = summarise_face(frames)
    assert len(set(features.names)) == 200
    assert np.isfinite(features.values).all()


def test_flow_is_a_speed_whatever_the_frame_rate_setting(extract_frames):
    slow, fast = ([draw_scene((200 + step * n, 170, 0)) for n in range(11)] for step in (1, 3))
    thinned = extract_frames(slow, Extractor(MeshView(frame_rate=5)))
    speeds = [
        np.nanmean(get_column(f, "flow_mean"))
        for f in (extract_frames(slow), thinned, extract_frames(fast))
    ]
    assert len(thinned.times) == 3
    assert np.divide(speeds, speeds[0]) == pytest.approx([1, 1, 3], rel=0.15)


def test_a_video_without_a_face_is_unusable(extract_frames):
    with pytest.raises(UnusableError, match="no face was found in any of the video's 3"):
        extract_frames([draw_scene()] * 3)


def test_a_dark_face_gives_the_measures_of_a_lit_one(extract_frames):
    bright_frame = draw_scene((240, 170, 0.6))
    change = (
        extract_frames([(bright_frame * 0.2).astype(np.uint8)] * 4).values
        - extract_frames([bright_frame] * 4).values
    )
    np.testing.assert_allclose(change[:, :15].mean(axis=0), 0, atol=0.015)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda image: image[::-1, ::-1].copy(),
        lambda image: np.roll(image, 60, axis=0),
        lambda image: image // 20,
    ],
    ids=["upside down", "chin out of the picture", "nearly black"],
)
def test_a_face_that_cannot_be_measured_is_a_gap(extract_frames, corrupt):
    valid_frame = draw_scene((240, 170, 1))
    corrupt_frame = corrupt(valid_frame)
    frames = extract_frames(
        [corrupt_frame] * 2 + [valid_frame] * 2 + [corrupt_frame] * 3 + [valid_frame]
    )
    assert detect_smiles(frames) == [-1, -1, 1, 1, -1, -1, -1, 1]


def test_tracking_survives_a_change_of_resolution_and_aspect_ratio(extractor, tmp_path):
    wide = draw_scene((330, 170, 1), (140, 100, 0))
    narrow = cv2.resize(wide[:, 80:-80], None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    with (tmp_path / "v.ts").open("wb") as joined:
        for start, image in ((1, wide), (5, narrow)):
            times = np.arange(start, start + 4) / 25
            write_video(tmp_path / "part.ts", [image] * 4, times, image.shape[1::-1])
            joined.write((tmp_path / "part.ts").read_bytes())
    frames = extractor.extract_frames({"video": str(tmp_path / "v.ts")})
    np.testing.assert_allclose(frames.values[4:, :15], frames.values[:4, :15], atol=0.03)
    assert detect_smiles(frames) == [1] * 8
    assert np.flatnonzero(np.isnan(get_column(frames, "flow_mean"))).tolist() == [0, 4]


def test_a_second_face_is_not_measured_instead_of_the_speaker(extract_frames):
    speaker, other = (130, 170, 1), (370, 100, 0)
    alone, together = draw_scene(other), draw_scene(speaker, other)
    images = [alone] * 10 + [together] * 35 + [alone] * 10 + [together] * 10
    # The detector runs once a second, and in every frame while the speaker is missing.
    actual = detect_smiles(extract_frames(images, Extractor(MeshView(frame_rate=5))))
    assert actual == [-1] * 5 + [1] * 4 + [-1] * 2 + [1] * 2


def test_two_similar_faces_cause_a_warning_and_a_region_selects_one(extract_frames):
    images = [draw_scene((120, 170, 1), (360, 150, 0))] * 3
    with pytest.warns(UserWarning, match="two faces.*region"):
        assert detect_smiles(extract_frames(images)) == [1] * 3
    right_half = Extractor(MeshView(frame_rate=30, region=(0.5, 0, 1, 1)))
    assert detect_smiles(extract_frames(images, right_half)) == [0] * 3
    with pytest.raises(ValidationError, match="from 0 to 1"):
        MeshView(region=(0, 0, 640, 480))


def test_parts_give_the_frames_and_the_speaker_of_the_whole_video(extractor, tmp_path, monkeypatch):
    monkeypatch.setattr("affectflow.features.face.extractor.CHUNK_FRAMES", 3)
    # Alone, the second part would select the partner as the larger face, and the third as the only.
    scenes = [[(120, 170, 1), (360, 140, 0)], [(120, 160, 1), (360, 175, 0)], [(360, 140, 0)], []]
    images = [np.roll(draw_scene(*faces), n, axis=1) for faces in scenes for n in range(3)]
    write_video(tmp_path / "v.mp4", images, np.arange(12) / 25, WIDE)
    files = {"video": str(tmp_path / "v.mp4")}
    parts = [extractor.measure_part(files, start, start + 3) for start in (9, 6, 3, 0)][::-1]
    with pytest.warns(UserWarning, match="two faces"):
        joined = select_speaker(files, parts)
    with pytest.warns(UserWarning, match="two faces"):
        np.testing.assert_equal(tuple(joined), tuple(extractor.extract_frames(files)))
    assert detect_smiles(joined) == [1] * 6 + [-1] * 6
    assert np.isfinite(get_column(joined, "flow_mean")[1:6]).all()


def test_a_model_from_before_split_videos_is_tracked_without_a_reset(extract_frames, monkeypatch):
    images = [draw_scene((200 + n, 170, 0.5)) for n in range(4)]
    expected = extract_frames(images).values
    monkeypatch.setattr("affectflow.features.face.extractor.CHUNK_FRAMES", 2)
    assert (extract_frames(images).values[2] != expected[2]).any()
    view = parse_view_settings(SimpleNamespace(settings={"extractor": "mesh", "frame_rate": 30}))
    np.testing.assert_array_equal(extract_frames(images, Extractor(view)).values, expected)


def test_a_rotated_phone_video_gives_the_upright_values(extractor, extract_frames, tmp_path):
    upright = draw_scene((200, 170, 0.7))
    with av.open(str(tmp_path / "phone.mov"), "w") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.codec_context.height, stream.codec_context.width = WIDE
        stream.set_display_rotation(-90)
        for _ in range(4):
            stored = av.VideoFrame.from_ndarray(np.rot90(upright).copy(), format="rgb24")
            container.mux(stream.encode(stored))
        container.mux(stream.encode())
    change = extractor.extract_frames({"video": str(tmp_path / "phone.mov")}).values[-1]
    change -= extract_frames([upright] * 4).values[-1]
    np.testing.assert_allclose(change[:15], 0, atol=0.015)
    np.testing.assert_allclose(change[15:18], 0, atol=2)


def test_a_video_does_not_depend_on_the_previous_one(extract_frames):
    images = [draw_scene((200 + n, 170, 0.5)) for n in range(3)]
    extract_frames([draw_scene((210, 150, 0))] * 2)
    np.testing.assert_array_equal(
        extract_frames(images).values, extract_frames(images, Extractor(EVERY_FRAME)).values
    )


def test_markers_give_1320_features(extract_frames):
    images = [draw_scene((200, 170, smile)) for smile in np.linspace(0, 1, 6)]
    frames = extract_frames(images, Extractor(MeshView(frame_rate=30, descriptors="markers")))
    features = dict(zip(*summarise_face(frames), strict=True))
    assert len(features) == 1320
    assert features["mouth1_x__mean"] < 0 < features["mouth5_x__mean"]
    assert features["chin2_y__mean"] < 0 < features["forehead2_y__mean"]
    assert get_column(frames, "mouth5_x")[-1] > get_column(frames, "mouth5_x")[0] + 0.05


def test_faces_are_measured_in_real_videos(extractor, real_data):
    patterns = ("ravdess-video/*/*.mp4", "crema-d/VideoFlash/*.flv", "grid/*.mpg")
    paths = [path for pattern in patterns for path in real_data.glob(pattern)]
    frames = {path.stem: extractor.extract_frames({"video": str(path)}) for path in paths}
    assert all(
        np.isfinite(video_frames.values[:, 0]).mean() >= 0.98 for video_frames in frames.values()
    )
    happy, sad = frames["1001_DFA_HAP_XX"], frames["1001_DFA_SAD_XX"]
    assert happy.times[0] == pytest.approx(0.027)
    for name in ("mouth_width", "mouth_corner_height", "cheek_height"):
        assert get_column(happy, name).mean() > get_column(sad, name).mean() + 0.02


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_measures_of_a_real_face_are_invariant_to_similarity_transforms(
    extract_frames, real_data, transform
):
    video = VideoReader({"video": str(real_data / "crema-d/VideoFlash/1001_DFA_HAP_XX.flv")}, 30)
    images = [image for image, _ in islice(video, 15, 30)]
    assert_invariant(extract_frames, images, *transform, tolerance=0.015)
