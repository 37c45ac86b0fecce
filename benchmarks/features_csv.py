"""Time the CSV export of a wide view of random values, against pandas' `to_csv`."""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.features.table.export import write_features_csv
from affectflow.storage import read_table, write_table
from timing import Timing, measure_time, print_speedup

COLUMN_COUNT = 6373


def write_inputs(directory: Path, row_count: int) -> None:
    ids = [f"clip{n:06}" for n in range(row_count)]
    values = np.random.default_rng(0).standard_normal((COLUMN_COUNT, row_count), np.float32).T
    features = pd.DataFrame(values, copy=False).add_prefix("f")
    features.insert(0, "segment", ids)
    write_table(features, directory / "v.parquet")
    metadata = {
        "segment": ids,
        "file": ids,
        "speaker": "s",
        "start": 0.0,
        "end": 3.0,
        "label": "sad",
    }
    write_table(pd.DataFrame(metadata), directory / "segments.parquet")


def time_export(directory: Path, use_pandas: bool) -> tuple[Timing, float]:
    """Return the time taken, and the process's peak memory in GB."""
    features, path = directory / "v.parquet", directory / "v.csv"
    with measure_time() as seconds:
        segments = read_table(directory / "segments.parquet")
        if use_pandas:
            segments.merge(pd.read_parquet(features)).to_csv(path, index=False)
        else:
            write_features_csv(segments, features, "v", path)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--ours-only", action="store_true", help="pandas takes minutes")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_inputs, Path(directory), args.rows).result()
        timing, peak_gb = pool.submit(time_export, Path(directory), False).result()
        print(f"Ours: {timing.cpu:.1f} CPU s, {peak_gb:.2f} GB at most", flush=True)
        if not args.ours_only:
            baseline, peak_gb = pool.submit(time_export, Path(directory), True).result()
            print(f"pandas: {peak_gb:.2f} GB at most")
            print_speedup(f"{args.rows:,} rows by {COLUMN_COUNT:,} columns", baseline, timing)


if __name__ == "__main__":
    main()
