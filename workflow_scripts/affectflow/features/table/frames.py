"""A view from a directory of per-frame CSV files by OpenFace or py-feat, one per recording."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from affectflow.core.files import iter_files
from affectflow.core.types import Exclusion
from affectflow.errors import InputError, UnusableError
from affectflow.features.base import Features, Frames
from affectflow.features.functionals import summarise_with_deltas
from affectflow.features.table.keys import match_files
from affectflow.media.file_types import escape_path
from affectflow.media.frame_times import read_frame_times
from affectflow.tables.cells import parse_number_columns
from affectflow.tables.reading import read_user_table

POSITION_COLUMNS = r"FaceRect(X|Y|Width|Height)|[xy]_(0|16)|pose_T[xyz]"
DESCRIPTOR_COLUMNS = re.compile(r"AU\d\d(_[rc])?|pose_R[xyz]|Pitch|Roll|Yaw")
USED_COLUMNS = re.compile(
    f"{DESCRIPTOR_COLUMNS.pattern}|{POSITION_COLUMNS}|frame|face_id|timestamp|success|FaceScore"
)
HEAD_WIDTH_MM = 150
# A face further than this many face widths from every track starts a new track.
MAX_DISPLACEMENT = 1


def summarise_directory(
    directory: Path, cuts: pd.DataFrame, frame_rate: float | None
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Return each cut's five functionals of action units, head rotation and their deltas."""
    paths = [Path(entry.path) for entry in iter_files(directory) if entry.name[0] != "."]
    all_names = [path.relative_to(directory).as_posix() for path in paths]
    names = [name for name in all_names if name.lower().endswith(".csv")]
    unread_names = [name for name in all_names if not name.lower().endswith(".csv")]
    if not names:
        contents = f"it has {unread_names[:3]} ({len(unread_names)} in all)"
        raise InputError(
            f"{directory} has no CSV file{f', but {contents}' if unread_names else ''}. Only the "
            "per-frame CSV files of OpenFace and py-feat are read from a directory. For another "
            "tool, such as FaceReader, make one table with a row for each recording or segment, "
            "and set `path` to that file."
        )
    cuts = cuts.assign(**{name: "" for name in ("video", "frame_times") if name not in cuts})
    # Trackers name their output after the video.
    cuts["file"] = cuts["video"].where(cuts["video"] > "", cuts["file"])
    cuts_by_file = cuts.groupby("file").indices
    if not (matches := match_files(names, cuts_by_file.keys(), directory)):
        raise InputError(
            f"{directory}: no CSV is named after a recording. It has {names[:2]}, where the corpus "
            f"has {cuts['file'].head(2).tolist()}."
        )
    excluded = [Exclusion(n, "", "matches no recording") for n in names if n not in matches]
    reason = "not read: only the CSV files of OpenFace and py-feat are"
    excluded += [Exclusion(escape_path(name), "", reason) for name in unread_names]

    multi_face_names = []
    names_by_file: dict[str, str] = {}
    rows: dict[int, Features] = {}
    for name, file in matches.items():
        if (first := names_by_file.setdefault(file, name)) != name:
            raise InputError(f"{directory}: both {first} and {name} are named after {file}.")
        file_cuts = cuts.iloc[cuts_by_file[file]]
        try:
            frames, dropped_count = _read_frames(directory / name, file_cuts, frame_rate)
        except UnusableError as error:
            excluded.append(Exclusion(name, "", str(error).rstrip(".")))
            continue
        if dropped_count:
            multi_face_names.append(name)
            reason = "rows show someone other than the one who is seen largest and most"
            excluded.append(Exclusion(f"other faces in {name}", "", f"{dropped_count} {reason}"))
        for index, cut in zip(cuts_by_file[file], file_cuts.itertuples(), strict=True):
            part = frames if cut.is_full_file else frames.select_interval(cut.start, cut.end)
            rows[index] = summarise_with_deltas(part)
        if rows[index].names != next(iter(rows.values())).names:
            raise InputError(
                f"{directory}: {name} has other action units than the files before it. "
                "Make all of them with one tool and the same options."
            )
    if not rows:
        item, _, reason = excluded[-1]
        raise InputError(f"{directory}: no file can be used. {item}: {reason}.")
    if multi_face_names:
        warnings.warn(
            f"{directory}: several faces are seen in {multi_face_names[0]} (files like it: "
            f"{len(multi_face_names)}). The one seen largest and most is taken for the speaker; "
            "crop the video if it is not.",
            stacklevel=2,
        )

    order = sorted(rows)
    values = np.array([rows[index].values for index in order], dtype=np.float32)
    table = pd.DataFrame(values, columns=list(rows[order[0]].names), copy=False)
    table.insert(0, "segment", cuts["segment"].to_numpy()[order])
    return table, excluded


def _read_frames(path: Path, cuts: pd.DataFrame, frame_rate: float | None) -> tuple[Frames, int]:
    """Return the speaker's frames, and the number of rows that show other faces."""
    table = read_user_table(path, {"frame"}, numbers=True, only=USED_COLUMNS.fullmatch)
    table = pd.DataFrame(parse_number_columns(table, list(table), path), columns=table.columns)
    names = tuple(sorted(filter(DESCRIPTOR_COLUMNS.fullmatch, table.columns)))
    if not names or "frame" not in table or table["frame"].isna().all():
        raise UnusableError("lacks the columns 'frame' and 'AU..' that OpenFace and py-feat write")
    table, dropped_count = _select_one_face(table.dropna(subset="frame"), list(names))
    times = _get_frame_times(table, path, cuts, frame_rate)
    return Frames(times, names, table[list(names)].to_numpy()), dropped_count


def _get_frame_times(
    table: pd.DataFrame, path: Path, cuts: pd.DataFrame, frame_rate: float | None
) -> np.ndarray:
    """Prefer the corpus's frame times, since both tools assume that no frame is dropped."""
    is_openface = "timestamp" in table
    # OpenFace counts from 1, and py-feat from 0.
    frames = table["frame"].to_numpy(int) - is_openface
    if timing_file := cuts["frame_times"].fillna("").iloc[0]:
        external_times = read_frame_times(timing_file)
        if frames[0] >= 0 and frames[-1] < len(external_times):
            return external_times[frames]
        warnings.warn(f"{path} has more frames than {timing_file}, which is unused.", stacklevel=2)
    if is_openface and (np.diff(table["timestamp"]) > 0).all() and len(table) > 1:
        return np.asarray(table["timestamp"])
    if not frame_rate and not cuts["is_full_file"].all():
        raise InputError(
            f"{path} has no time for each frame, and its recording is cut into segments. "
            "Give the video's `frame_rate` in the view."
        )
    return frames / (frame_rate or 1)


def _select_one_face(table: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, int]:
    """Return one row per frame, sorted, with NaN for failures, and the number of dropped faces."""
    for column in {"success", "FaceScore"} & set(table.columns):
        table.loc[~(table[column] > 0), names] = np.nan
    if not table["frame"].duplicated().any():
        return table.sort_values("frame"), 0
    faces = table.dropna(subset=names, how="all").drop_duplicates()
    speaker = _select_speaker_rows(faces, names) if faces["frame"].duplicated().any() else faces
    frames = table.drop_duplicates("frame").sort_values("frame")
    frames[names] = speaker.set_index("frame")[names].reindex(frames["frame"]).to_numpy()
    return frames, len(faces) - len(speaker)


def _select_speaker_rows(faces: pd.DataFrame, descriptors: list[str]) -> pd.DataFrame:
    """Link `faces` into tracks by Hungarian assignment. Return that of the largest total area.

    OpenFace's and py-feat's face ids are not stable across frames.
    """
    boxes = _estimate_boxes(faces)
    values = np.nan_to_num(faces[descriptors].to_numpy())
    ids = faces["face_id"].to_numpy() if "face_id" in faces else np.zeros(len(faces))
    frames = faces["frame"].to_numpy()
    track_ids = np.zeros(len(faces), int)
    last_rows: list[int] = []  # The latest row of each track.
    for _, rows in sorted(faces.groupby("frame").indices.items()):
        if boxes is None:
            # Without positions, a face keeps its id unless its descriptors are 4 times closer
            # to another track's.
            distances = np.abs(values[rows, None] - values[last_rows]).sum(axis=2) + 1e-6
            cost = distances * np.where(ids[rows, None] == ids[last_rows], 1, 4)
            is_near = np.ones(cost.shape, bool)
        else:
            offsets = boxes[rows, None] - boxes[last_rows]
            distances = np.linalg.norm(offsets, axis=2) / boxes[last_rows, 2]
            is_near = distances <= MAX_DISPLACEMENT
            # The age penalty keeps a stale track from capturing a face that moves past it.
            age = frames[rows[0]] - frames[last_rows]
            cost = np.where(is_near, distances + 0.5 * age / (age + 10), 10)
        pairs = zip(*linear_sum_assignment(cost), strict=True)
        assignment = {n: track for n, track in pairs if is_near[n, track]}
        for n, row in enumerate(rows):
            track_ids[row] = track = assignment.get(n, len(last_rows))
            last_rows[track : track + 1] = [row]
    areas = np.bincount(track_ids, weights=None if boxes is None else boxes[:, 2] ** 2)
    return faces[track_ids == areas.argmax()]


def _estimate_boxes(faces: pd.DataFrame) -> np.ndarray | None:
    """Return each face's centre and width, `(n_rows, 3)`, or None if no column gives them."""

    def get_column(name: str) -> np.ndarray:
        return np.nan_to_num(faces[name].to_numpy()) if name in faces else np.zeros(len(faces))

    if "FaceRectWidth" in faces:
        width, height = get_column("FaceRectWidth"), get_column("FaceRectHeight")
        x, y = get_column("FaceRectX") + width / 2, get_column("FaceRectY") + height / 2
    elif "x_0" in faces and "x_16" in faces:  # The two ends of the jaw line.
        x0, y0, x16, y16 = map(get_column, ("x_0", "y_0", "x_16", "y_16"))
        x, y, width = (x0 + x16) / 2, (y0 + y16) / 2, np.hypot(x16 - x0, y16 - y0)
    elif "pose_Tx" in faces:
        depth = np.maximum(get_column("pose_Tz"), 1)
        x, y = get_column("pose_Tx") / depth, get_column("pose_Ty") / depth
        width = HEAD_WIDTH_MM / depth
    else:
        return None
    return np.column_stack([x, y, np.maximum(width, 1e-6)])
