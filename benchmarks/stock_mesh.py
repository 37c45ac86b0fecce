"""The baseline of faces.py: print the CPU seconds that a stock MediaPipe loop takes on videos.

It needs a separate Python, 3.12 or older, with mediapipe==0.10.14 and without affectflow.
"""

import sys
import time

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh


def track_video(tracker: FaceMesh, video: str) -> None:
    """Decode with OpenCV, track with FaceMesh, and compute optical flow on a 64 x 64 head crop."""
    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    previous = None
    while (image := capture.read()[1]) is not None:
        faces = tracker.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        if not faces:  # Tracking can be lost at the start of a new video.
            continue
        face = faces[0]
        pixels = np.array([(p.x, p.y, p.z) for p in face.landmark])[:, :2] * image.shape[1::-1]
        centre, radius = pixels.mean(axis=0), 0.75 * np.ptp(pixels, axis=0).max()
        (left, top), (right, bottom) = np.int32([centre - radius, centre + radius]).clip(0)
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if previous is not None:
            head_crops = (
                cv2.resize(image[top:bottom, left:right], (64, 64), interpolation=cv2.INTER_AREA)
                for image in (previous, grey)
            )
            cv2.calcOpticalFlowFarneback(*head_crops, None, 0.5, 1, 9, 2, 5, 1.1, 0)
        previous = grey


if __name__ == "__main__":
    cv2.setNumThreads(1)
    stock = FaceMesh(refine_landmarks=True)
    start = time.process_time()
    for path in sys.argv[1:]:
        track_video(stock, path)
    print(time.process_time() - start)
