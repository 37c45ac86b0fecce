"""The face extractors on one thread.

mesh: speed at each `frame_rate`, with decoding and optical flow, on RAVDESS's 720p video and on
  Javanese clips of 360 x 270. With --stock-python, it alternates with a stock MediaPipe loop.
rates: UAR on the Javanese clips at each `frame_rate`, leaving out each actor.
pyfeat: against stock Detectorv2.detect, which receives decoded frames and computes no flow.
memory: the peak RSS of each extractor on that video repeated to 30 s and to 10 min.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut

from affectflow.config.views import CompareView, EncoderView, FaceView, MeshView, PyfeatView
from affectflow.errors import UnusableError
from affectflow.features.base import Frames
from affectflow.features.face import mesh, pyfeat
from affectflow.features.face.summary import summarise_face
from affectflow.features.registry import load_extractor, load_fetcher, resolve_view_defaults
from affectflow.learn.auto import AutoClassifier
from affectflow.media.audio import read_audio
from affectflow.media.containers import get_video_duration
from affectflow.media.video import VideoReader
from affectflow.media.video_index import VideoSummary
from timing import Timing, build_parser, load_clips, measure_time, print_speedup

sys.path.append(str(Path(__file__).parents[1] / "tests"))

DEFAULT_RATE = MeshView().frame_rate
MESH_RATES = (30, 10, 5, 4, 3)
REPEAT_COUNT = 3
# Which frames are sampled moves the UAR of 168 clips by two points, so it is averaged over offsets.
OFFSET_COUNT = 24
SHORT_SEGMENT_SECONDS = (1, 0.25)
PYFEAT_RATE = 3
DETECTION_SIZE = 320


def time_stock(python: Path, videos: list[Path]) -> float:
    command = [python, Path(__file__).with_name("stock_mesh.py"), *videos]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def time_mesh(label: str, videos: list[Path], rates: list[float], python: Path | None) -> None:
    extractors = {rate: mesh.Extractor(MeshView(frame_rate=rate)) for rate in rates}
    seconds = REPEAT_COUNT * sum(map(get_video_duration, videos))
    stock, totals = Timing(), dict.fromkeys(rates, 0.0)
    for _ in range(REPEAT_COUNT):
        stock.cpu += time_stock(python, videos) if python else 0
        for rate, extractor in extractors.items():
            with measure_time() as timing:
                for video in videos:
                    extractor.extract_frames({"video": str(video)})
            totals[rate] += timing.cpu
    for rate, cpu in totals.items():
        print(f"{label}, frame_rate {rate}: {seconds / cpu:.1f} s of video a CPU s")
        if python:
            print_speedup("  against the stock loop", stock, Timing(cpu))


def extract_clips(clips: pd.DataFrame, rate: float) -> list[Frames]:
    extractor = mesh.Extractor(MeshView(frame_rate=rate))
    return [extractor.extract_frames({"video": file}) for file in clips["file"]]


def extract_audio_views(clips: pd.DataFrame) -> list[np.ndarray]:
    waveforms, views = list(map(read_audio, clips["file"])), []
    for view in (CompareView(), EncoderView()):
        weights = load_fetcher(view).fetch_weights(view) if view.checkpoint else None
        extractor = load_extractor(resolve_view_defaults(view, weights), weights)
        views.append(np.array([row.values for row in extractor.describe(waveforms)]))
    return views


def thin_frames(frames: Frames, rate: float, offset: int) -> Frames:
    """Return the frames that `rate` would measure if the video began `offset` frames later."""
    interval = np.median(np.diff(frames.times))
    stride = VideoSummary(len(frames.times), 0, interval, 0).compute_stride(rate)
    rows = slice(offset % max(stride, 3), None, stride)
    return Frames(frames.times[rows], frames.names, frames.values[rows])


def summarise_clips(recordings: list[Frames], intervals: np.ndarray | None = None) -> np.ndarray:
    """Return the features of each clip, or of its `(start, end)`. An unusable one has only NaN."""
    features = np.full((len(recordings), 200), np.nan)
    for index, frames in enumerate(recordings):
        with suppress(UnusableError):
            segment = frames if intervals is None else frames.select_nearest(*intervals[index])
            features[index] = summarise_face(segment).values
    return features


def compute_uar(clips: pd.DataFrame, views: list[np.ndarray], row_mask: np.ndarray) -> float:
    """Return the UAR of `auto` on the rows `row_mask`, leaving out each of their speakers."""
    X, y = np.hstack(views)[row_mask], pd.factorize(clips["label"])[0][row_mask]
    speakers, predicted = clips["speaker"].to_numpy(str)[row_mask], np.empty_like(y)
    for train, test in LeaveOneGroupOut().split(X, y, speakers):
        model = AutoClassifier([view.shape[1] for view in views])
        predicted[test] = model.fit(X[train], y[train], groups=speakers[train]).predict(X[test])
    return 100 * balanced_accuracy_score(y, predicted)


def compare_rates(clips: pd.DataFrame) -> None:
    """Print the mean UAR over offsets, from frames that are thinned after tracking all of them."""
    full, audio = extract_clips(clips, MESH_RATES[0]), extract_audio_views(clips)
    all_mask = np.ones(len(clips), bool)
    # As in robustness.py, every third speaker is withheld from the choice of a default.
    training_mask = ~clips["speaker"].isin(sorted(set(clips["speaker"]))[2::3]).to_numpy()
    durations, rows = np.array([frames.times[-1] for frames in full]), []
    for rate, offset in product(MESH_RATES, range(OFFSET_COUNT)):
        thinned = [thin_frames(frames, rate, offset) for frames in full]
        face = summarise_clips(thinned)
        row = {"frame_rate": rate, "training actors": compute_uar(clips, [face], training_mask)}
        row["all actors"] = compute_uar(clips, [face], all_mask)
        if offset < OFFSET_COUNT // 3:
            row["with audio"] = compute_uar(clips, [face, *audio], all_mask)
        for seconds in SHORT_SEGMENT_SECONDS:
            starts = np.random.default_rng(offset).uniform(0, durations - seconds)
            face = summarise_clips(thinned, np.column_stack([starts, starts + seconds]))
            row[f"{seconds} s"] = compute_uar(clips, [face], all_mask)
            row[f"{seconds} s, % unusable"] = 100 * np.isnan(face[:, 0]).mean()
        rows.append(row)
    by_rate = pd.DataFrame(rows).groupby("frame_rate")
    print("Mean", by_rate.mean().round(1).to_string(), sep="\n")
    print("SD over offsets", by_rate.std().round(1).to_string(), sep="\n")
    print(f"audio alone: {compute_uar(clips, audio, all_mask):.1f}")
    for rate, recordings in (30, full), (DEFAULT_RATE, extract_clips(clips, DEFAULT_RATE)):
        face = summarise_clips(recordings)
        scores = [compute_uar(clips, [face, *others], all_mask) for others in ([], audio)]
        print(f"tracked at frame_rate {rate}: {scores[0]:.1f}, with audio {scores[1]:.1f}")


def time_pyfeat(video: Path, weights: Path) -> None:
    import torch

    from untrained_pyfeat import load_stock_detector

    files = {"video": str(video)}
    images = np.stack([image for image, _ in VideoReader(files, PYFEAT_RATE)])
    frames = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    detector = load_stock_detector(weights)
    detector.detect(frames[:1], data_type="tensor", progress_bar=False)
    with measure_time() as stock:
        table = detector.detect(frames, data_type="tensor", progress_bar=False)
    print(f"pyfeat: {len(frames)} frames, in which stock measures {len(table)} faces")
    for size in (None, DETECTION_SIZE):
        settings = PyfeatView(frame_rate=PYFEAT_RATE, detection_size=size)
        extractor = pyfeat.Extractor(settings, weights)
        with measure_time() as timing:
            result = extractor.extract_frames(files)
        print_speedup(f"pyfeat, detection_size {size}", stock, timing)
        if size is None and len(table) == len(frames):
            expected = table[[*result.names[:15], "Yaw", "Pitch", "Roll"]].values
            errors = result.values[:, :18] - expected
            print(f"  largest difference from stock: {np.abs(errors).max():.1e}")


def repeat_video(video: Path, seconds: float, path: Path) -> None:
    """Loop the packets of `video` for `seconds` and write them to `path`, without re-encoding."""
    with av.open(str(video)) as clip, av.open(str(path), "w") as output:
        source = clip.streams.video[0]
        stream = output.add_stream_from_template(source)
        for offset in range(0, int(seconds / source.time_base), source.duration):
            clip.seek(0)
            for packet in clip.demux(source):
                if packet.dts is not None:
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = stream
                    output.mux(packet)


def measure_peak_memory(settings: FaceView, weights: Path | None, video: Path) -> str:
    extractor = load_extractor(settings, weights)
    with measure_time() as elapsed:
        frame_count = len(extractor.extract_frames({"video": str(video)}).times)
    # Unlike `ru_maxrss`, VmHWM is not inherited from the parent process.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return f"{int(peak) / 1024:.0f} MB, {frame_count} frames in {elapsed.cpu:.1f} CPU s"


def measure_memory(video: Path, weights: Path, temporary_directory: Path) -> None:
    # At the full frame rate, pyfeat would take hours. All frames are still decoded.
    sparse_view = PyfeatView(frame_rate=0.2, detection_size=DETECTION_SIZE)
    for seconds in (30, 600):
        repeat_video(video, seconds, temporary_directory / "long.mp4")
        for view, directory in ((MeshView(), None), (sparse_view, weights)):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                peak = pool.submit(
                    measure_peak_memory, view, directory, temporary_directory / "long.mp4"
                ).result()
            print(f"{view.extractor}, {seconds} s: {peak}", flush=True)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=["mesh", "rates", "pyfeat", "memory"])
    parser.add_argument("--weights", type=Path, help="py-feat's; by default untrained ones")
    parser.add_argument(
        "--stock-python", type=Path, help="a Python 3.12 that has mediapipe==0.10.14"
    )
    parser.add_argument("--rates", type=float, nargs="+", default=MESH_RATES, help="to time")
    args = parser.parse_args()
    if not (videos := sorted(args.data.glob("ravdess-video/*/*.mp4"))):
        parser.error(f"no videos in {args.data}/ravdess-video/<actor>/")
    if args.only in (None, "mesh"):
        small_videos = sorted(args.data.glob("javanese/*.mp4"))[::28]
        time_mesh("mesh, 720p", videos * 2, args.rates, args.stock_python)
        time_mesh("mesh, 360 x 270", small_videos, args.rates, args.stock_python)
    if args.only in (None, "rates"):
        compare_rates(load_clips(args.data, "javanese"))
    if args.only in ("mesh", "rates"):
        return
    with tempfile.TemporaryDirectory() as directory:
        if not args.weights:
            from untrained_pyfeat import write_untrained_weights

            write_untrained_weights(Path(directory), face_pixels=5120)
        weights = args.weights or Path(directory)
        if args.only in (None, "pyfeat"):
            time_pyfeat(videos[0], weights)
        if args.only in (None, "memory"):
            measure_memory(videos[0], weights, Path(directory))


if __name__ == "__main__":
    main()
