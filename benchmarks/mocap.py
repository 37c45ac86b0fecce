"""Time the extraction of 1,320 motion capture features, against a pandas and `polyfit` loop.

The files are synthetic, in IEMOCAP's format and of its typical length, with marker dropouts.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.views import MocapView
from affectflow.demo.iemocap import MOCAP_RATE, write_mocap
from affectflow.features import mocap
from timing import measure_time, print_speedup

TURN_COUNT = 100


def compute_numpy_functionals(times, track):
    mask = ~np.isnan(track)
    values = track[mask]
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    cubic = np.polyfit(times[mask], values, 3)[2::-1]
    return [
        values.mean(),
        values.std(),
        lower_quartile,
        upper_quartile,
        upper_quartile - lower_quartile,
        *cubic,
    ]


def compute_baseline(path):
    rows = pd.read_csv(path, sep=r"\s+", skiprows=2, header=None).to_numpy()
    times = (rows[:, 1] - rows[0, 1]) / (rows[-1, 1] - rows[0, 1])
    return np.ravel([compute_numpy_functionals(times, track) for track in rows[:, 2:].T])


def write_turns(directory):
    rng = np.random.default_rng(0)
    for turn in range(TURN_COUNT):
        frame_count = round(rng.uniform(2, 7) * MOCAP_RATE)
        positions = rng.normal(0, 40, 165) + rng.normal(0, 0.1, (frame_count, 165)).cumsum(axis=0)
        for marker, frame in rng.integers([55, frame_count], size=(3, 2)):
            positions[frame : frame + 20, 3 * marker : 3 * marker + 3] = np.nan
        write_mocap(directory / f"{turn}.txt", 12.0, positions)
    return sorted(directory.iterdir())


def main():
    with tempfile.TemporaryDirectory() as directory:
        files = write_turns(Path(directory))
        extractor = mocap.Extractor(MocapView())
        with measure_time() as baseline:
            expected = [compute_baseline(path) for path in files]
        with measure_time() as timing:
            actual = [
                mocap.summarise_markers(extractor.extract_frames({"mocap": path})).values
                for path in files
            ]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    print_speedup(f"mocap, {TURN_COUNT} turns of 2 to 7 s", baseline, timing)


if __name__ == "__main__":
    main()
