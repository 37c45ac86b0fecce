"""Time the openSMILE views and VAD against the stock calls, and measure memory on 3 h of audio."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import opensmile
import soundfile
import soxr

from affectflow.config.corpora import VadSettings
from affectflow.config.views import CompareView, EgemapsView, FullCompareView
from affectflow.features.compare import Extractor
from affectflow.features.registry import load_extractor
from affectflow.media.audio import read_audio, stream_audio
from affectflow.media.vad import find_speech, speech_probabilities
from timing import Timing, build_parser, measure_time, print_speedup, run_workflow


def time_stock_compare(files: list[Path]) -> Timing:
    stock_extractors = [
        opensmile.Smile(opensmile.FeatureSet.ComParE_2016, level) for level in ("lld", "lld_de")
    ]
    with measure_time() as timing:
        for file in files:
            for stock_extractor in stock_extractors:
                stock_extractor.process_file(str(file))
    return timing


def time_compare(data: Path) -> None:
    files = sorted((data / "ravdess").rglob("*.wav"))[::14]
    extractor = Extractor(CompareView())
    with measure_time() as timing:
        extractor.describe([read_audio(file) for file in files])
    print_speedup(f"compare, {len(files)} RAVDESS clips", time_stock_compare(files), timing)


def time_feature_sets(data: Path) -> None:
    files = sorted((data / "ravdess").rglob("*.wav"))[::14]
    for view, name in ((EgemapsView(), "eGeMAPSv02"), (FullCompareView(), "ComParE_2016")):
        stock_extractor, extractor = (
            opensmile.Smile(opensmile.FeatureSet[name]),
            load_extractor(view),
        )
        with measure_time() as stock:
            expected = [stock_extractor.process_file(str(file)).to_numpy()[0] for file in files]
        with measure_time() as timing:
            rows = extractor.describe([read_audio(file) for file in files])
        print_speedup(f"{view.extractor}, {len(files)} RAVDESS clips", stock, timing)
        print(f"  equal values: {np.equal([row.values for row in rows], expected).mean():.2%}")


def time_workflow(data: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        timing = run_workflow({"format": "cremad", "path": str(data / "crema-d")}, Path(directory))
    files = sorted((data / "crema-d").rglob("*.wav"))
    print_speedup(
        f"compare through Snakemake, {len(files)} CREMA-D clips", time_stock_compare(files), timing
    )
    print(f"  wall: {timing.wall:.0f} s")


def evaluate_vad(data: Path) -> None:
    import silero_vad
    import torch

    files, model = sorted((data / "ami").glob("*.flac")), silero_vad.load_silero_vad(onnx=True)
    silero_vad.get_speech_timestamps(torch.zeros(32000), model)
    speech_probabilities([np.zeros(32000, np.float32)])
    with measure_time() as baseline:
        waveforms = (torch.from_numpy(soundfile.read(file, dtype="float32")[0]) for file in files)
        detected = [silero_vad.get_speech_timestamps(waveform, model) for waveform in waveforms]
    stock = [
        [(turn["start"] / 16000, turn["end"] / 16000) for turn in turns_in_file]
        for turns_in_file in detected
    ]
    with measure_time() as timing:
        outputs = (speech_probabilities(stream_audio(file)) for file in files)
        spans = [find_speech(speech, 0, length, VadSettings()) for speech, length in outputs]
    print_speedup("VAD, AMI excerpts", baseline, timing)

    turns = [line.split() for line in (data / "ami/speech.rttm").read_text().splitlines()]
    reference = [
        [(float(t[3]), float(t[3]) + float(t[4])) for t in turns if t[1] == file.stem]
        for file in files
    ]
    stock_f1, f1 = compute_f1(stock, reference), compute_f1(spans, reference)
    print(f"  F1 over 10 ms frames: stock {stock_f1:.3f}, ours {f1:.3f}")
    attenuated = (np.rint(read_audio(file) * 10 ** (-30 / 20) * 32768) / 32768 for file in files)
    outputs = (speech_probabilities([waveform]) for waveform in attenuated)
    spans = [find_speech(speech, 0, length, VadSettings()) for speech, length in outputs]
    print(f"  30 dB quieter, in 16 bits: ours {compute_f1(spans, reference):.3f}")


def compute_f1(detected: list, reference: list) -> float:
    """Return F1 over 10 ms frames. Each argument has the `(start, end)` spans of each file."""
    masks = np.zeros((2, len(detected), 3100), bool)
    for mask, recordings in zip(masks, (detected, reference), strict=True):
        for row, spans in zip(mask, recordings, strict=True):
            for start, end in spans:
                row[round(100 * start) : round(100 * end)] = True
    return 2 * masks.all(axis=0).sum() / masks.sum()


def time_long_recording(data: Path) -> None:
    meeting = np.concatenate([read_audio(file) for file in sorted((data / "ami").glob("*.flac"))])
    meeting = soxr.resample(meeting, 16000, 44100)
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        with soundfile.SoundFile(directory / "long.wav", "w", 44100, 1) as file:
            while file.frames < 3 * 3600 * 44100:
                file.write(meeting)
        (directory / "list.csv").write_text("file,speaker\nlong.wav,1\n")
        corpus = {"format": "manifest", "path": "list.csv", "segmentation": "vad"}
        timing = run_workflow(corpus, directory)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"three hours at 44.1 kHz: {timing.cpu:.0f} CPU s, largest job {peak:.0f} MB")


if __name__ == "__main__":
    parts = {
        "long_recording": time_long_recording,
        "compare": time_compare,
        "sets": time_feature_sets,
    }
    parts |= {"vad": evaluate_vad, "workflow": time_workflow}
    parser = build_parser(__doc__)
    parser.add_argument("part", choices=parts)
    args = parser.parse_args()
    parts[args.part](args.data.resolve())
