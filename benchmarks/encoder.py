"""The encoder view beside the padded call of `transformers`, CTranslate2 and ONNX Runtime.

All get decoded clips, a block at a time in turn, and loading the weights is not timed. The padded
call costs the same for every clip, so it gets only `--padded-clips`. `--workflow` also times the
default view through Snakemake from the files, with start-up, here and in each checkout that is
listed. Times are CPU time, and wall time on a GPU. `--uar` scores `supervised` in six folds.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
import yaml
from sklearn.model_selection import GroupKFold, cross_val_predict

import encoder_baselines
from affectflow import WORKFLOW_DIRECTORY
from affectflow.config.views import EncoderView
from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.evaluation.intervals import compute_speaker_interval
from affectflow.features.encoder import Extractor
from affectflow.features.encoder.weights import fetch_weights, resolve_defaults
from affectflow.learn.supervised import SupervisedClassifier
from affectflow.media.audio import SAMPLE_RATE, read_audio
from timing import FEATURE_TABLE, build_parser, load_clips, measure_time
from whole_run import run_affectflow

VIEWS = {
    "default": {},
    "full": {"approximate": False},
    "float32": {"precision": "float32"},
    "bf16": {"precision": "bf16"},
    "full-float32": {"approximate": False, "precision": "float32"},
}
LIBRARIES = {
    "ctranslate2": encoder_baselines.build_ctranslate2_encoder,
    "onnxruntime": encoder_baselines.build_onnxruntime_encoder,
}
REFERENCE = "full"
CPU_BLOCK_CLIPS = 20


def build_encoder(name: str, view: EncoderView, weights: Path) -> Callable[[list], list]:
    """Return a function from a list of waveforms to their feature vectors."""
    if name in VIEWS:
        extractor = Extractor(view.model_copy(update=VIEWS[name]), weights)
        return lambda waveforms: [row.values for row in extractor.describe(waveforms)]
    padded = partial(encoder_baselines.build_padded_encoder, device=view.device)
    encode_clip = LIBRARIES.get(name, padded)(weights, resolve_defaults(view, weights).layers)
    return lambda waveforms: list(map(encode_clip, waveforms))


def compare_uar(clips: pd.DataFrame, features: dict[str, np.ndarray]) -> None:
    (y, classes), speakers = pd.factorize(clips["label"]), clips["speaker"].to_numpy()
    folds, counts = list(GroupKFold(6).split(y, groups=speakers)), {}
    for name, values in features.items():
        y_pred = cross_val_predict(SupervisedClassifier(), values, y, cv=folds)
        masks = (speakers == speaker for speaker in sorted(set(speakers)))
        counts[name] = np.array(
            [compute_confusion_matrix(y[m], y_pred[m], len(classes)) for m in masks]
        )
    for name, matrices in counts.items():
        paired_matrices = np.stack([matrices, counts[REFERENCE]], axis=1)
        difference = compute_speaker_interval(
            paired_matrices, lambda sums: 100 * (compute_uar(sums[:, 0]) - compute_uar(sums[:, 1]))
        )
        print(f"{name}: UAR {compute_uar(matrices.sum(axis=0)):.1%}; less {REFERENCE}'s: ", end="")
        print("{:+.1f} ({:+.1f} to {:+.1f})".format(*difference))


def time_workflow(checkout: Path, clips: pd.DataFrame, view: EncoderView) -> float:
    """Return the seconds of the second of two runs. The first, on one clip, fills the caches."""
    views = {"audio": view.model_dump(include={"extractor", "model", "device"})}
    corpus = {"format": "manifest", "path": "clips.csv", "views": views}
    for rows in (clips.head(1), clips):
        with tempfile.TemporaryDirectory() as directory:
            rows.to_csv(Path(directory, "clips.csv"), index=False)
            Path(directory, "my.yaml").write_text(yaml.safe_dump({"corpora": {"c": corpus}}))
            argv = "run", FEATURE_TABLE, "--configfile=my.yaml", "--cores=1"
            with measure_time() as seconds:
                run_affectflow(checkout, Path(directory), *argv)
    return seconds.wall if view.uses_gpu else seconds.cpu


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--corpus", default="shemo")
    parser.add_argument("--clips", type=int, default=300, help="maximum number of clips")
    parser.add_argument("--padded-clips", type=int, default=2)
    parser.add_argument("--model", default=EncoderView().model, help="a Whisper checkpoint")
    parser.add_argument("--device", default="cpu")
    names = [*VIEWS, *LIBRARIES]
    parser.add_argument("--encoders", nargs="*", choices=names, default=[REFERENCE, *LIBRARIES])
    parser.add_argument("--workflow", nargs="*", type=Path, metavar="CHECKOUT")
    parser.add_argument("--uar", action="store_true", help=f"needs the encoder {REFERENCE}")
    args = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    clips = load_clips(args.data, args.corpus).sample(frac=1, random_state=0).head(args.clips)
    waveforms = [read_audio(file) for file in clips["file"]]
    print(f"{len(waveforms)} clips, {sum(map(len, waveforms)) / SAMPLE_RATE:.0f} s of sound")

    view = EncoderView(model=args.model, device=args.device)
    weights, time_field = fetch_weights(view), "wall" if view.uses_gpu else "cpu"
    encoders = {name: build_encoder(name, view, weights) for name in ["default", *args.encoders]}
    features, totals = {name: [] for name in encoders}, dict.fromkeys(encoders, 0.0)
    block_size = len(waveforms) if view.uses_gpu else CPU_BLOCK_CLIPS
    for encode in encoders.values():
        encode(waveforms[: 64 if view.uses_gpu else 1])
    for start in range(0, len(waveforms), block_size):
        for name, encode in encoders.items():
            with measure_time() as seconds:
                features[name] += encode(waveforms[start : start + block_size])
            totals[name] += getattr(seconds, time_field)
    if args.padded_clips:
        encode = build_encoder("padded", view, weights)
        encode(waveforms[:1])
        with measure_time() as seconds:
            clip_count = len(encode(waveforms[: args.padded_clips]))
        totals["padded"] = getattr(seconds, time_field) * len(waveforms) / clip_count
    for name, total in totals.items():
        print(f"{name}: {total:.1f} s, {total / totals['default']:.2f} times default's", flush=True)
    for checkout in [] if args.workflow is None else [WORKFLOW_DIRECTORY, *args.workflow]:
        print(f"{checkout}, through Snakemake: {time_workflow(checkout, clips, view):.1f} s")

    # CTranslate2 gives other features, and only its time is comparable.
    matrices = {name: np.array(rows) for name, rows in features.items() if name != "ctranslate2"}
    has_reference = REFERENCE in matrices
    for name in sorted(matrices.keys() & {"full-float32", "onnxruntime"}) if has_reference else ():
        error = (matrices[name] - matrices[REFERENCE]).std(axis=0) / matrices[REFERENCE].std(axis=0)
        print(f"{name} differs from {REFERENCE} by {error.mean():.0%} of the spread between clips")
    if args.uar:
        compare_uar(clips, matrices)


if __name__ == "__main__":
    main()
