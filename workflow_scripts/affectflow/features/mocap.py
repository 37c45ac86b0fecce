"""Kim and Kim's face features from IEMOCAP's motion capture: 55 markers x 3 axes x 8 = 1,320."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from affectflow.config.views import MocapView
from affectflow.errors import UnusableError
from affectflow.features.base import Features, Frames
from affectflow.features.functionals import compute_eight_functionals

# In the files' order. Columns are read by position, since the two header lines differ in width.
MARKERS = (
    "CH1 CH2 CH3 FH1 FH2 FH3 LC1 LC2 LC3 LC4 LC5 LC6 LC7 LC8 RC1 RC2 RC3 RC4 RC5 RC6 RC7 RC8 "
    "LLID RLID MH MNOSE LNSTRL TNOSE RNSTRL LBM0 LBM1 LBM2 LBM3 RBM0 RBM1 RBM2 RBM3 "
    "LBRO1 LBRO2 LBRO3 LBRO4 RBRO1 RBRO2 RBRO3 RBRO4 "
    "Mou1 Mou2 Mou3 Mou4 Mou5 Mou6 Mou7 Mou8 LHD RHD"
)
NAMES = tuple(f"{marker}_{axis}" for marker in MARKERS.split() for axis in "xyz")
COLUMN_COUNT = 2 + len(NAMES)
MAX_MISSING_FRACTION = 0.3  # Of a marker's frames, and of a segment's markers.


class Extractor:
    def __init__(self, settings: MocapView, weights: Path | None = None) -> None:
        pass

    def extract_frames(self, files: Mapping[str, str]) -> Frames:
        try:
            rows = _read_rows(Path(files["mocap"]))
        except (OSError, ValueError) as error:
            raise UnusableError(f"the motion capture cannot be read: {error}") from error
        times = rows[:, 1]
        if not (np.diff(times) >= 0).all():
            raise UnusableError("the motion capture's times do not rise")
        # Times may be relative to the dialog, while the turn's audio starts at zero.
        return Frames(times - times[0], NAMES, rows[:, 2:].astype(np.float32))


def summarise_markers(frames: Frames) -> Features:
    """Return eight functionals, or NaN for a marker with too many gaps, whose cubic diverges."""
    is_unusable = np.isnan(frames.values).sum(axis=0) > MAX_MISSING_FRACTION * len(frames.times)
    if is_unusable.mean() > MAX_MISSING_FRACTION:
        raise UnusableError(f"{is_unusable.sum() // 3} of the 55 markers are lost too often")
    values = np.where(is_unusable, np.nan, frames.values)
    return compute_eight_functionals(frames.names, frames.times, values)


def _read_rows(path: Path) -> np.ndarray:
    """Parse the rows with Arrow, which is several times faster than pandas or NumPy."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    body = [text for line in lines if (text := line.strip())][2:]
    if not body:
        raise ValueError("it has no frames")
    fields = pc.ascii_split_whitespace(pa.array(body, pa.string()))
    widths = fields.value_lengths().to_numpy()
    for row in np.flatnonzero(widths != COLUMN_COUNT)[:1]:
        raise ValueError(f"row {row + 1} has {widths[row]} values, not {COLUMN_COUNT}")
    return np.asarray(fields.flatten().cast(pa.float64())).reshape(-1, COLUMN_COUNT)
