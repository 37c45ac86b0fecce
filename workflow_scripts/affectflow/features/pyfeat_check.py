"""Check whether pyfeat's `detection_size` changes the descriptors of your own videos.

python -m affectflow.features.pyfeat_check --detection-size 320 VIDEO...
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from affectflow.config.views import PyfeatView
from affectflow.errors import InputError
from affectflow.features.face.pyfeat import Extractor
from affectflow.features.face.pyfeat.weights import fetch_weights

MIN_FRAMES = 50
MAX_CHANGED_FRACTION = 0.02
# RMS error over standard deviation. At 0.2, the error is 4% of a descriptor's variance.
MAX_RELATIVE_ERROR = 0.2


def compare_descriptors(
    names: Sequence[str], exact: np.ndarray, fast: np.ndarray
) -> tuple[bool, list[str]]:
    """Return whether the frames `fast` are within tolerance of `exact`, and a line per check."""
    has_face, has_face_fast = ~np.isnan(exact[:, 0]), ~np.isnan(fast[:, 0])
    if (count := int((has_face & has_face_fast).sum())) < MIN_FRAMES:
        return False, [f"Only {count} frames have a face both ways; {MIN_FRAMES} are needed."]
    changed = (has_face != has_face_fast).sum() / has_face.sum()
    checks = [("share of faces lost or gained", changed, MAX_CHANGED_FRACTION)]
    for name, expected, actual in zip(names, exact.T, fast.T, strict=True):
        mask = ~np.isnan(expected + actual)
        error = np.sqrt(np.mean((actual - expected)[mask] ** 2))
        relative = error / max(expected[mask].std(), np.finfo(np.float32).eps)
        checks.append((f"{name}: error over deviation", relative, MAX_RELATIVE_ERROR))
    lines = [
        f"{label:36}{value:8.3f}  {'within' if value <= limit else 'OVER'} {limit}"
        for label, value, limit in checks
    ]
    return all(value <= limit for _, value, limit in checks), lines


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", help="short clips of several speakers")
    parser.add_argument("--detection-size", type=int, required=True, help="the shortcut to check")
    parser.add_argument("--weights", help="a directory; by default the hub's")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--frame-rate", type=float, default=5, help="frames a second to compare")
    options = vars(parser.parse_args(argv))
    videos = options.pop("videos")
    try:
        fast = PyfeatView(**options)
        exact = fast.model_copy(update={"detection_size": None})
        names, exact_values = _track_videos(exact, videos)
        _, fast_values = _track_videos(fast, videos)
    except (InputError, ValidationError) as error:
        parser.error(str(error))
    passed, lines = compare_descriptors(names, exact_values, fast_values)
    verdict = "The shortcut holds on these videos." if passed else "Leave the shortcut off."
    print(*lines, verdict, sep="\n")
    return 0 if passed else 1


def _track_videos(settings: PyfeatView, videos: list[str]) -> tuple[tuple[str, ...], np.ndarray]:
    extractor, rows = Extractor(settings, fetch_weights(settings)), []
    for video in videos:
        try:
            frames = extractor.extract_frames({"video": video})
        except InputError as error:
            raise InputError(f"{video}: {error}") from error
        rows.append(frames.values)
    return frames.names, np.vstack(rows)


if __name__ == "__main__":
    sys.exit(main())
