"""Measure the cost of overlapping windows, and their agreement with per-window extraction.

cost: five minutes in 4 s windows every 0.4 s, against the same five minutes as one segment.
agreement: shared frames against per-window extraction, on one minute.
traces: the effect of that difference on ridge regression of each window's arousal. EmoTale's
    clips are concatenated by speaker, so the timing is simulated.
memory: the peak RSS for five minutes and for an hour.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import soundfile
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from affectflow.config.corpora import WindowSettings
from affectflow.config.views import CompareView, EncoderView, MeshView, ProsodyView
from affectflow.core.types import Recording
from affectflow.features.extract import FeatureRows, extract_audio_features, summarise_frames
from affectflow.features.registry import load_extractor, load_fetcher
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.cuts import cut_recording
from timing import build_parser, load_clips, measure_time

VIEWS = {
    "compare": CompareView(),
    "prosody": ProsodyView(),
    "encoder": EncoderView(approximate=False),
}
WINDOWS = WindowSettings(length=4, step=0.4)


def load_view_extractor(name: str):
    view = VIEWS[name]
    return load_extractor(view, load_fetcher(view).fetch_weights(view) if view.checkpoint else None)


def disable_sharing(extractor):
    """Hide `describe_windows`, so that each window is extracted separately."""
    return SimpleNamespace(describe=extractor.describe)


def extract_matrix(extractor, file: Path, segmentation, condition="recorded") -> np.ndarray:
    cuts, _ = cut_recording(Recording("a", {"audio": str(file)}), segmentation)
    extract_audio_features(extractor, cuts, rows := FeatureRows(), condition)
    return rows.to_table().iloc[:, 1:].to_numpy()


def write_meeting(data: Path, seconds: int, file: Path) -> Path:
    meeting = np.concatenate([read_audio(path) for path in sorted(data.glob("ami/*.flac"))])
    soundfile.write(file, np.resize(meeting, seconds * SAMPLE_RATE), SAMPLE_RATE)
    return file


def print_window_cost(label: str, run) -> None:
    with measure_time() as uncut:
        run(None)
    with measure_time() as windows:
        run(WINDOWS)
    print(f"{label}: uncut {uncut.cpu:.2f} CPU s, in windows {windows.cpu:.2f} CPU s, ", end="")
    print(f"{windows.cpu / uncut.cpu:.2f} times as much", flush=True)


def measure_cost(data: Path, directory: Path, views: list[str]) -> None:
    file = write_meeting(data, 300, directory / "meeting.wav")
    for name in (name for name in views if name in VIEWS):
        extractor = load_view_extractor(name)
        extract_matrix(
            extractor, write_meeting(data, 5, directory / "warm.wav"), WINDOWS, "degraded"
        )
        for condition in ("recorded", "degraded"):
            run = partial(extract_matrix, extractor, file, condition=condition)
            print_window_cost(f"{name}, {condition}", run)
    if "mesh" in views:
        from faces import repeat_video

        repeat_video(min(data.glob("ravdess-video/*/*.mp4")), 300, video := directory / "face.mp4")
        recording = Recording("a", {"audio": str(file), "video": str(video)})
        mesh = load_extractor(MeshView())

        def extract_mesh(segmentation) -> None:
            cuts, _ = cut_recording(recording, segmentation)
            summarise_frames(
                MeshView(), mesh.extract_frames(recording.files), cuts, rows := FeatureRows()
            )
            assert not rows.excluded

        print_window_cost("mesh", extract_mesh)


def measure_agreement(data: Path, directory: Path, views: list[str]) -> None:
    file = write_meeting(data, 60, directory / "meeting.wav")
    for name in (name for name in views if name in VIEWS):
        extractor = load_view_extractor(name)
        extractor.describe([read_audio(file)[:SAMPLE_RATE]])
        with measure_time() as timing:
            shared = pd.DataFrame(extract_matrix(extractor, file, WINDOWS))
        with measure_time() as baseline:
            separate = pd.DataFrame(extract_matrix(disable_sharing(extractor), file, WINDOWS))
        first_decile, median = shared.corrwith(separate).quantile([0.1, 0.5])
        print(f"{name}: features correlate at a median of {median:.3f}, and 90% over ", end="")
        print(
            f"{first_decile:.3f}; cutting each out takes {baseline.cpu / timing.cpu:.1f}x",
            flush=True,
        )


def evaluate_traces(data: Path, directory: Path, views: list[str]) -> None:
    mean_arousal = pd.read_csv(data / "emotale/ratings.csv").groupby("segment")["arousal"].mean()
    clips = load_clips(data, "emotale").sample(frac=1, random_state=0).groupby("speaker").head(12)
    files, arousal, speakers = [], [], []
    for speaker, group in clips.groupby("speaker"):
        waveforms = [read_audio(file) for file in group["file"]]
        files.append(directory / f"{speaker}.wav")
        soundfile.write(files[-1], np.concatenate(waveforms), SAMPLE_RATE)
        cuts, _ = cut_recording(Recording("a", {"audio": str(files[-1])}), WINDOWS)
        boundaries = np.cumsum([len(waveform) / SAMPLE_RATE for waveform in waveforms[:-1]])
        ratings = mean_arousal[[Path(file).stem for file in group["file"]]].to_numpy()
        arousal += list(ratings[boundaries.searchsorted([cut.time for cut in cuts])])
        speakers += [speaker] * len(cuts)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(3, 5, 5)))
    for name in (name for name in views if name in VIEWS):
        extractor = load_view_extractor(name)
        for variant_name, variant in {
            "shared": extractor,
            "cut out": disable_sharing(extractor),
        }.items():
            X = np.nan_to_num(
                np.vstack([extract_matrix(variant, f, WINDOWS, "levelled") for f in files])
            )
            predictions = cross_val_predict(ridge, X, arousal, groups=speakers, cv=GroupKFold(5))
            print(
                f"{name}, {variant_name}: r = {np.corrcoef(predictions, arousal)[0, 1]:.3f}",
                flush=True,
            )


def measure_peak_megabytes(file: Path) -> float:
    extract_matrix(load_view_extractor("compare"), file, WINDOWS, "degraded")
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure_memory(data: Path, directory: Path, views: list[str]) -> None:
    for minutes in (5, 60):
        file = write_meeting(data, 60 * minutes, directory / "meeting.wav")
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(f"{minutes} min: {process.submit(measure_peak_megabytes, file).result():.0f} MB")


if __name__ == "__main__":
    parts = {"cost": measure_cost, "agreement": measure_agreement, "traces": evaluate_traces}
    parts["memory"] = measure_memory
    parser = build_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--views", nargs="+", default=[*VIEWS, "mesh"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        parts[args.part](args.data, Path(temporary_directory), args.views)
