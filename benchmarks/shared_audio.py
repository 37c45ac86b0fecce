"""Measure the matches, recall and CPU time of duplicate audio detection.

Usage: python benchmarks/shared_audio.py DATA
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import correlate

from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.fingerprint import BIN_COUNT, compute_fingerprint
from affectflow.media.matching import find_matches

CORPORA = ("ravdess", "crema-d", "nemo", "urdu", "emotale")
DUPLICATE_COUNT = 100
CLIP_COUNT = 100_000


def transcode_clip(
    clip: np.ndarray, file_format: str, codec: str | None, level: float
) -> np.ndarray:
    """Return `clip` after encoding at compression `level` and decoding."""
    file, mode = io.BytesIO(), None if codec else "CONSTANT"
    soundfile.write(
        file,
        clip,
        SAMPLE_RATE,
        codec,
        format=file_format,
        compression_level=level,
        bitrate_mode=mode,
    )
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


DISTORTIONS = {
    "20 dB quieter": lambda clip: np.rint(clip * 3276.8) / 32768,
    "sampled at 8 kHz": lambda clip: soxr.resample(
        soxr.resample(clip, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE
    ),
    "MP3 at 32 kbit/s": lambda clip: transcode_clip(clip, "MP3", None, 0.85),
    "Opus at 24 kbit/s": lambda clip: transcode_clip(clip, "OGG", "OPUS", 0.93),
    "Opus at 12 kbit/s": lambda clip: transcode_clip(clip, "OGG", "OPUS", 0.975),
    "the middle second": lambda clip: clip[max(len(clip) - SAMPLE_RATE, 0) // 2 :][:SAMPLE_RATE],
}


def compute_aligned_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the waveforms' correlation at the best lag. Only copies come close to 1."""
    shift = correlate(first, second).argmax() - len(second) + 1
    first, second = first[max(shift, 0) :], second[max(-shift, 0) :]
    return float(np.corrcoef(first[: len(second)], second[: len(first)])[0, 1])


def main(data: Path) -> None:
    files = [file for name in CORPORA for file in sorted((data / name).rglob("*.wav"))]
    fingerprints, hours, cpu_seconds = [], 0.0, 0.0
    for clip in map(read_audio, files):
        start = time.process_time()
        fingerprints.append(compute_fingerprint(clip))
        cpu_seconds, hours = (
            cpu_seconds + time.process_time() - start,
            hours + len(clip) / SAMPLE_RATE / 3600,
        )
    start = time.process_time()
    matches = find_matches(fingerprints)
    print(
        f"{len(files)} clips, {hours:.1f} hours. CPU seconds an hour: {cpu_seconds / hours:.1f} for"
    )
    print(f"the fingerprints and {(time.process_time() - start) / hours:.1f} for matching.")
    for (a, b), fraction in matches.items():
        r = compute_aligned_correlation(read_audio(files[a]), read_audio(files[b]))
        print(f"  {files[a].name} {files[b].name}: share {fraction:.2f}, correlation {r:.2f}")

    rng = np.random.default_rng(0)
    source_indices = rng.choice(len(files), DUPLICATE_COUNT, replace=False)
    for name, distort in DISTORTIONS.items():
        copies = [
            compute_fingerprint(distort(read_audio(files[n])[rng.integers(800) :]))
            for n in source_indices
        ]
        pairs = set(find_matches(fingerprints + copies))
        detected_count = sum(
            (n, len(files) + index) in pairs for index, n in enumerate(source_indices)
        )
        print(f"Trimmed and {name}: {detected_count} of {DUPLICATE_COUNT} found")

    # Time stretching and pitch shifting give distinct fingerprints with speech-like statistics.
    synthetic = []
    for number in range(CLIP_COUNT):
        step, source = divmod(number, len(fingerprints))
        frames, bins = np.divmod(np.frombuffer(fingerprints[source], "<i4"), BIN_COUNT)
        shifted = np.rint(frames * 1.15 ** (step % 3)) * BIN_COUNT + (bins + 3 * step) % BIN_COUNT
        synthetic.append(np.sort(shifted).astype("<i4").tobytes())
    start = time.process_time()
    pairs = find_matches(synthetic)
    seconds = time.process_time() - start
    print(f"{CLIP_COUNT:,} clips: {seconds:.0f} CPU seconds, {len(pairs)} matches")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
