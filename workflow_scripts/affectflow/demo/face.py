"""Synthetic video of a drawn face, which the real face mesh can track."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

# OpenCV draws at fractions of a pixel when coordinates are given in units of 2**-_SHIFT.
_SHIFT = 4
_TIME_BASE = Fraction(1, 1000)


def write_face_video(
    path: Path, smile: np.ndarray, times: np.ndarray, seed: int, size: tuple[int, int] = (192, 192)
) -> None:
    """Write a silent video of `size` = (width, height), with a `smile` from 0 to 1 in each frame.

    Frame i is shown at `times[i]` seconds, so omitted times are dropped frames. A NaN smile gives
    a frame without a face. `seed` determines the face's appearance.
    """
    width, height = size

    def render_frame(amount: float, time: float) -> np.ndarray:
        image = np.full((height, width, 3), 110, dtype=np.uint8)
        if not np.isnan(amount):
            sway = 0.015 * height * np.array([np.sin(1.3 * time + seed), np.sin(0.9 * time)])
            centre = width / 2 + sway[0], height / 2 + sway[1]
            draw_face(image, centre, 0.72 * min(size), amount, seed)
        return image

    write_video(path, map(render_frame, smile, times, strict=True), times, size)


def draw_face(
    image: np.ndarray, centre: tuple[float, float], height: float, smile: float, seed: int
) -> None:
    """Draw a head `height` pixels tall on the RGB `image`, in place."""
    tone, face_width, eye_gap = np.random.default_rng(seed).uniform(-1, 1, 3)
    skin = np.array([222, 178, 150]) * (0.92 + 0.08 * tone)
    hair, white = (55, 38, 28), (245, 245, 240)

    def fill_polygon(x: np.ndarray, y: np.ndarray, colour: Iterable[float]) -> None:
        vertices = (np.array([x, y]).T * height + centre) * 2**_SHIFT
        shade = [float(channel) for channel in colour]
        cv2.fillPoly(image, [np.rint(vertices).astype(np.int32, "C")], shade, cv2.LINE_AA, _SHIFT)

    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    cos, sin = np.cos(angles), np.sin(angles)

    def draw_oval(x: float, y: float, rx: float, ry: float, colour: Iterable[float]) -> None:
        fill_polygon(x + rx * cos, y + ry * sin, colour)

    half_width = 0.36 + 0.015 * face_width
    draw_oval(0, 0.55, 0.17, 0.25, skin * 0.8)
    draw_oval(0, -0.14, half_width + 0.04, 0.44, hair)
    draw_oval(0, 0.02, half_width, 0.48, skin)
    for side in (-1, 1):
        x = side * (0.15 + 0.006 * eye_gap)
        draw_oval(x, -0.08, 0.095, 0.055, skin * 0.86)
        draw_oval(x, -0.073, 0.072, 0.036 - 0.008 * smile, hair)
        draw_oval(x, -0.068, 0.067, 0.029 - 0.008 * smile, white)
        draw_oval(x, -0.07, 0.028, 0.028 - 0.005 * smile, (60, 45, 35))
        fill_polygon(x + 0.09 * cos, -0.17 - 0.02 * smile + 0.014 * sin + 0.02 * cos**2, hair)
    draw_oval(0.015, 0.03, 0.03, 0.09, skin * 0.92)
    draw_oval(0, 0.105, 0.07, 0.033, skin * 0.83)
    for side in (-1, 1):
        draw_oval(side * 0.034, 0.117, 0.018, 0.01, skin * 0.4)
    lip_y = 0.26 + (0.015 - 0.075 * smile) * cos**2
    rx = 0.115 + 0.055 * smile
    fill_polygon(rx * cos, lip_y + (0.034 + 0.022 * smile) * sin, (175, 85, 85))
    fill_polygon(0.9 * rx * cos, lip_y + (0.004 + 0.026 * smile) * sin, (70, 25, 25))
    if smile > 0.25:
        fill_polygon(0.7 * rx * cos, lip_y - 0.01 * smile + 0.014 * smile * sin, white)


def write_video(
    path: Path, images: Iterable[np.ndarray], times: np.ndarray, size: tuple[int, int]
) -> None:
    """Encode RGB `images` as H.264 at `times`, in seconds, rounded to the millisecond."""
    with av.open(str(path), "w") as container:
        options = {"preset": "ultrafast", "crf": "23", "threads": "1"}
        stream = container.add_stream("libx264", rate=25, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.time_base = stream.codec_context.time_base = _TIME_BASE
        for image, time in zip(images, times, strict=True):
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
