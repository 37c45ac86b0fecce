"""CPU seconds and peak memory of each feature, through each interface, at two sizes.

The study is SYNTHETIC: the audio is noise, and the views are seeded tables as wide as `compare` and
`encoder`. Nothing is extracted and the scores are meaningless. Steps need earlier steps' outputs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import yaml

from timing import build_parser, measure_time

WIDTHS, CLASSES = {"audio": 650, "speech": 768}, ["anger", "fear", "joy", "neutral", "sadness"]
CLIPS_PER_SPEAKER, SEGMENT_SECONDS, SAMPLE_RATE = 75, 0.5, 16_000
AFFECTFLOW = [Path(sys.executable).with_name("affectflow")]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "-s", Path(__file__).parents[1] / "Snakefile"]
ONE_VIEW = {"corpus": "study", "protocol": "train", "views": ["speech"]}
EXPERIMENTS = {
    "ssl": {"corpus": "study", "protocol": "ssl", "labels_per_class": 20},
    "train": {"corpus": "study", "protocol": "train", "groups": ["speaker"]},
    "speakers": ONE_VIEW | {"folds": "speakers"},
    "borrowing": ONE_VIEW | {"borrow_from": ["source"], "test_on": ["other"]},
    "ratings": ONE_VIEW | {"target": "arousal"},
    "traces": ONE_VIEW | {"target": "arousal", "corpus": "traced"},
}
MODEL, TABLES = (
    "results/experiments/train/model",
    {name: f"study.{name}.parquet" for name in WIDTHS},
)


def make_corpus(name: str, size: int, seed: int) -> None:
    """Write `size` segments: a wav and a TextGrid per speaker, rating traces and feature tables."""
    rng, starts = np.random.default_rng(seed), SEGMENT_SECONDS * np.arange(CLIPS_PER_SPEAKER)
    Path(name).mkdir()
    speaker_tables = []
    for speaker in range(size // CLIPS_PER_SPEAKER):
        file, labels = f"{name}/s{speaker}.wav", rng.choice(CLASSES, CLIPS_PER_SPEAKER)
        soundfile.write(
            file,
            0.1 * rng.standard_normal(int(CLIPS_PER_SPEAKER * SEGMENT_SECONDS * SAMPLE_RATE)),
            SAMPLE_RATE,
        )
        turns = pd.DataFrame({"start": starts, "end": starts + SEGMENT_SECONDS, "label": labels})
        span = f"0\n{CLIPS_PER_SPEAKER * SEGMENT_SECONDS}\n"
        header = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}<exists>\n1\n'
        header += f'"IntervalTier"\n"s{speaker}_emotion"\n{span}{CLIPS_PER_SPEAKER}\n'
        body = "".join(f'{start}\n{end}\n"{label}"\n' for start, end, label in turns.to_numpy())
        Path(file).with_suffix(".TextGrid").write_text(header + body)
        speaker_tables.append(turns.assign(file=file, speaker=f"s{speaker}"))
    turns = pd.concat(speaker_tables, ignore_index=True)
    y, speakers = pd.factorize(turns["label"], sort=True)[0], pd.factorize(turns["speaker"])[0]
    turns.assign(arousal=y + rng.normal(size=size)).to_csv(f"{name}.csv", index=False)
    turns[["file", "speaker"]].drop_duplicates().to_csv(f"{name}.files.csv", index=False)
    times = turns[["file"]].assign(time=turns["start"])
    traces = [times.assign(rater=rater, arousal=y + rng.normal(size=size)) for rater in "abc"]
    pd.concat(traces).to_csv(f"{name}.traces.csv", index=False)
    for view, width in WIDTHS.items():
        # All corpora share the classes' means, and the 40 latent factors that their features mix.
        shared_rng = np.random.default_rng(width)
        factors = 0.3 * shared_rng.normal(size=(len(CLASSES), 40))[y] + rng.normal(size=(size, 40))
        factors += 0.5 * rng.normal(size=(size, 40))[speakers]
        values = factors @ shared_rng.normal(size=(40, width)) + 4 * rng.normal(size=(size, width))
        # The name prefixes define the feature groups for permutation importance.
        groups = ["F0", "mfcc", "jitter", "loudness", "mel1"] if view == "audio" else ["unit"]
        names = [f"{groups[index % len(groups)]}_{index}" for index in range(width)]
        table = pd.DataFrame(values.astype(np.float32), columns=names)
        turns[["file", "start", "end"]].join(table).to_parquet(f"{name}.{view}.parquet")
    windows = turns["speaker"] + (1000 * turns["start"]).map("_{:08.0f}".format)
    windows.to_frame("segment").join(table).to_parquet(f"{name}.windows.parquet")


def make_study(size: int) -> None:
    corpora = {}
    for seed, name in enumerate(["study", "source", "other"]):
        make_corpus(name, size, seed)
        views = {v: {"extractor": "table", "path": f"{name}.{v}.parquet"} for v in WIDTHS}
        corpora[name] = {"format": "manifest", "path": f"{name}.csv", "views": views}
    corpora["traced"] = {
        "format": "manifest",
        "views": {"speech": {"extractor": "table", "path": "study.windows.parquet"}},
        "path": "study.files.csv",
        "annotations": "study.traces.csv",
        "segmentation": "windows",
        "windows": {"length": SEGMENT_SECONDS, "step": SEGMENT_SECONDS},
    }
    Path("tables.yaml").write_text(yaml.safe_dump({"corpora": corpora}))
    for name, experiment in EXPERIMENTS.items():
        corpus_names = [
            experiment["corpus"],
            *experiment.get("borrow_from", []),
            *experiment.get("test_on", []),
        ]
        config = {
            "corpora": {key: corpora[key] for key in corpus_names},
            "experiments": {name: experiment},
        }
        Path(f"{name}.yaml").write_text(yaml.safe_dump(config))


def time_python_call(step_name: str) -> None:
    """Print the CPU seconds of the API call `step_name`, excluding imports and data loading."""
    from affectflow.learn.auto import AutoClassifier
    from affectflow.learn.regression import AutoRegressor
    from affectflow.model.predict import predict

    X, X_other = (read_features([f"{c}.{v}.parquet" for v in WIDTHS]) for c in ("study", "other"))
    turns, sizes = pd.read_csv("study.csv"), list(WIDTHS.values())
    y, speakers = pd.factorize(turns["label"])[0], turns["speaker"].to_numpy(str)
    y_partial = np.where(np.random.default_rng(0).permutation(len(y)) < 100, y, -1)
    calls = {
        "ssl": lambda: AutoClassifier(sizes).fit(X, y_partial, speakers),
        "train": lambda: AutoClassifier(sizes).fit(X, y, speakers),
        "adapting": lambda: AutoClassifier(sizes).fit(X, y, speakers).adapted(X_other, speakers),
        "ratings": lambda: AutoRegressor(sizes).fit(X, turns["arousal"].to_numpy(), speakers),
        "predict": lambda: predict(MODEL, "study", TABLES, format="eaf", output="from_python"),
    }
    with measure_time() as seconds:
        calls[step_name]()
    print(json.dumps(seconds.cpu))


def read_features(tables: list) -> np.ndarray:
    keys = ["segment", "file", "start", "end"]
    return np.hstack([pd.read_parquet(path).drop(columns=keys, errors="ignore") for path in tables])


def measure_command(step_name: str, interface: str, size: int, command: list) -> None:
    """Run `command`, and print its CPU seconds and the peak RSS of its largest process."""
    with Path("output.txt").open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    log = Path("output.txt").read_text()
    if status:
        sys.exit(log)
    cpu = float(log.split()[-1]) if interface == "Python" else usage.ru_utime + usage.ru_stime
    print(
        f"{step_name:22}{interface:14}{size:7,}{cpu:8.1f} s{usage.ru_maxrss / 1024:7.0f} MB",
        flush=True,
    )


def build_steps() -> list[tuple[str, str, list]]:
    def build_command(name: str) -> list:
        return [*AFFECTFLOW, "run", f"--configfile={name}.yaml", "--cores=1"]

    table_flags = [f"--table={name}={path}" for name, path in TABLES.items()]
    predict = [
        *AFFECTFLOW,
        "predict",
        MODEL,
        "study",
        *table_flags,
        "--format=eaf",
        "--output=from_shell",
    ]
    segments = [*build_command("affectflow"), "results/corpora/mine/segments.parquet"]
    report = [*SNAKEMAKE, "--configfile=train.yaml", "--cores=1", "--forcerun", "summary"]
    return [
        ("init", "command line", [*AFFECTFLOW, "init", "study"]),
        ("annotations", "command line", segments),
        ("tables", "command line", build_command("tables")),
        *((name, "command line", build_command(name)) for name in EXPERIMENTS if name != "train"),
        ("train", "command line", build_command("train")),
        ("nothing to do", "command line", build_command("train")),
        ("nothing to do", "Snakemake", report[:-2]),
        ("report", "Snakemake", report),
        ("label", "command line", [*AFFECTFLOW, "label", "--configfile=train.yaml", "--labelled"]),
        ("predict", "command line", predict),
        *(
            (name, "Python", [sys.executable, __file__, "--call", name])
            for name in ("ssl", "train", "adapting", "ratings", "predict")
        ),
    ]


def compare_with_sklearn(results: Path, views: list[str]) -> None:
    """Time the tuned baselines on a real corpus, against `GridSearchCV` over the same grids."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.model_selection import GridSearchCV, GroupKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    from affectflow.learn import tuned

    segments = pd.read_parquet(results / "segments.parquet").set_index("segment")
    tables = [
        pd.read_parquet(results / f"features/{v}.parquet").set_index("segment") for v in views
    ]
    X = pd.concat(tables, axis=1).loc[segments.index].to_numpy()
    y, speakers, width = segments["label"].to_numpy(str), segments["speaker"].to_numpy(), X.shape[1]

    def make_grid_search(model, grid):
        steps = make_pipeline(StandardScaler(), model.set_params(class_weight="balanced"))
        folds = GroupKFold(tuned.INNER_FOLDS)
        return GridSearchCV(steps, grid, scoring="balanced_accuracy", cv=folds)

    # The package's rows have unit norm. Scaling by `width` converts to standardised features.
    alphas = {"logisticregression__alpha": [alpha * width for alpha in tuned.PENALTIES]}
    costs = [
        {"svc__kernel": [k], "svc__C": [c / width if k == "linear" else c]}
        for k, c in tuned.SVM_SETTINGS
    ]
    sizes = [table.shape[1] for table in tables]
    for name, model in {
        "logistic, scikit-learn": make_grid_search(LogisticRegression(max_iter=300), alphas),
        "logistic, ours": tuned.TunedLogistic(sizes),
        "SVM, scikit-learn": make_grid_search(SVC(), costs),
        "SVM, ours": tuned.TunedSvm(sizes),
    }.items():
        y_pred = y.copy()
        with measure_time() as seconds:
            for train, test in GroupKFold(5).split(X, y, speakers):
                y_pred[test] = model.fit(X[train], y[train], groups=speakers[train]).predict(
                    X[test]
                )
        print(
            f"{name}: {seconds.cpu:.1f} s, UAR {balanced_accuracy_score(y, y_pred):.1%}",
            flush=True,
        )


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument(
        "--directory", type=Path, default=Path("interfaces"), help="working directory"
    )
    parser.add_argument("--sizes", type=int, nargs="*", default=[1500, 15_000])
    parser.add_argument("--steps", nargs="+", help="by default all")
    parser.add_argument("--corpus", type=Path, help="as results/corpora/nemo, for the baselines")
    parser.add_argument("--views", nargs="+", default=["egemaps"], help="of that corpus")
    parser.add_argument("--call", help="internal: a study size or an API step")
    arguments = parser.parse_args()
    if arguments.call:
        return (
            make_study(int(arguments.call))
            if arguments.call.isdecimal()
            else time_python_call(arguments.call)
        )
    if arguments.corpus:
        return compare_with_sklearn(arguments.corpus, arguments.views)
    root = arguments.directory.absolute()
    for size in arguments.sizes:
        (root / str(size)).mkdir(parents=True, exist_ok=True)
        os.chdir(root / str(size))
        if not Path("study").exists():
            # Use a subprocess, because children inherit this process's `ru_maxrss`.
            subprocess.run([sys.executable, __file__, "--call", str(size)], check=True)
        for step_name, interface, command in build_steps():
            if step_name in (arguments.steps or [step_name]):
                measure_command(step_name, interface, size, command)


if __name__ == "__main__":
    main()
