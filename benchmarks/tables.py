"""Compare the CPU time of reading a `table` view with `pandas.read_csv` on the same file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.views import TableView
from affectflow.features.table import read_table_view

COLUMN_COUNT = 6373


def time_call(read, *arguments, **options):
    """Return the minimum CPU seconds of two calls of `read`."""
    times = []
    for _ in range(2):
        start = time.process_time()
        read(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def compare_with_pandas(label, path, cuts, file=None, **dialect):
    ratio = time_call(pd.read_csv, file or path, **dialect) / time_call(
        read_table_view, TableView(path=path), cuts
    )
    print(f"{label}: {ratio:.2f} times the speed of pandas.read_csv")


def main():
    rng, directory = np.random.default_rng(0), tempfile.TemporaryDirectory()
    path = Path(directory.name) / "0.csv"
    names = [str(row) for row in range(500)]
    cuts = pd.DataFrame(
        {"segment": names, "file": names, "start": 0.0, "end": 1.0, "is_full_file": True}
    )
    rows = [",".join(map(str, rng.standard_normal(COLUMN_COUNT, np.float32))) for _ in range(20)]
    header = ",".join(["segment", *(f"f{n}" for n in range(COLUMN_COUNT))])
    text = "\n".join([header, *(f"{name},{rows[int(name) % 20]}" for name in names)])
    for decimal, separator in ((".", ","), (",", ";")):
        path.write_text(text.replace(",", separator).replace(".", decimal))
        compare_with_pandas(
            f"{COLUMN_COUNT} columns, decimal '{decimal}'",
            path,
            cuts,
            sep=separator,
            decimal=decimal,
        )

    frames = pd.DataFrame(rng.random((2000, 700)).round(3)).add_prefix("X_")
    frames = frames.rename(columns={f"X_{n}": f"AU{n:02d}_r" for n in range(35)})
    path.write_text(frames.to_csv(index_label="frame").replace(",", ", "))
    compare_with_pandas("OpenFace's frames", path.parent, cuts[:1], file=path)


if __name__ == "__main__":
    main()
