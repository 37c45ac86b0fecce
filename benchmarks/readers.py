"""Check end to end that the RECOLA and IEMOCAP readers preserve the labels of real recordings.

RAVDESS's clips are joined into long recordings in RECOLA's layout, with six simulated rating
traces that lag by 3 s. CREMA-D's clips and votes are laid out as IEMOCAP.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from affectflow.config.corpora import CremadCorpus, RavdessCorpus, RecolaCorpus
from affectflow.corpora import cremad, ravdess, recola
from affectflow.demo import ensure_parent
from affectflow.demo.iemocap import format_evaluation_block, write_evaluation
from affectflow.demo.recola import RATING_STEP, write_audio, write_ratings
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.storage import read_table
from timing import build_parser

LAG_SECONDS = 3
TEST_ACTORS = range(3, 25, 3)
RECOLA_CLASSES = {"high": "positive", "low": "negative"}
IEMOCAP_EMOTIONS = {
    "anger": "Anger",
    "disgust": "Disgust",
    "fear": "Fear",
    "happy": "Happiness",
    "neutral": "Neutral",
    "sad": "Sadness",
}


def load_annotated_clips(reader, settings):
    inventory = reader.scan_recordings(settings)
    names = [recording.id for recording in inventory.recordings]
    clips = pd.DataFrame({"segment": names, "recording": names, "span": names})
    clips["file"] = [recording.files["audio"] for recording in inventory.recordings]
    return clips.join(
        reader.annotate_segments(settings, inventory, clips.assign(start=0.0, end=np.nan))
    )


def write_recola(source, root):
    """Write RAVDESS in RECOLA's layout. Return each clip's `recording`, `clip_end` and `truth`."""
    rng, clip_positions = np.random.default_rng(0), []
    for actor, clips in load_annotated_clips(ravdess, RavdessCorpus(path=source)).groupby(
        "speaker"
    ):
        name, clips = f"P{int(actor)}", clips.sample(frac=1, random_state=rng)
        waveforms = [read_audio(file) for file in clips["file"]]
        ends = np.cumsum([len(waveform) for waveform in waveforms]) / SAMPLE_RATE
        write_audio(
            root,
            name,
            np.concatenate([*waveforms, np.zeros(2 * LAG_SECONDS * SAMPLE_RATE, np.float32)]),
        )

        # Each rater has a random delay and bias, plus white noise.
        levels = np.where(clips["arousal"] == "high", 0.3, -0.3)
        times = np.arange(0, ends[-1] + 2 * LAG_SECONDS, RATING_STEP)
        clip_indices = np.searchsorted(
            ends, times[:, None] - LAG_SECONDS - rng.uniform(-0.5, 0.5, 6)
        )
        ratings = levels[clip_indices.clip(max=len(ends) - 1)] + rng.normal(0, 0.1, 6)
        write_ratings(root, name, "arousal", ratings + rng.normal(0, 0.1, ratings.shape))
        truth = clips["arousal"].map(RECOLA_CLASSES).to_numpy()
        clip_positions.append(pd.DataFrame({"recording": name, "clip_end": ends, "truth": truth}))
    return pd.concat(clip_positions)


def write_iemocap(source, root):
    """Write CREMA-D in IEMOCAP's layout, two actors per session. Return the clip id by turn id."""
    clip_by_turn = {}
    actors = load_annotated_clips(cremad, CremadCorpus(path=source)).groupby("speaker")
    for index, (_, clips) in enumerate(actors):
        session, sex = index // 2 + 1, "FM"[index % 2]
        directory, dialog = root / f"Session{session}", f"Ses{session:02d}{sex}_script01_1"
        blocks = []
        for number, clip in enumerate(clips.to_dict("records")):
            turn = f"{dialog}_{sex}{number:03d}"
            clip_by_turn[turn] = clip["segment"]
            link = ensure_parent(directory / f"sentences/wav/{dialog}/{turn}.wav")
            link.unlink(missing_ok=True)
            link.symlink_to(clip["file"])
            judgements = np.repeat(
                list(IEMOCAP_EMOTIONS.values()), [int(clip[f"votes_{n}"]) for n in IEMOCAP_EMOTIONS]
            )
            blocks.append(
                format_evaluation_block(turn, 6 * number, 6 * number + 5, list(judgements))
            )
        write_evaluation(directory, dialog, blocks)
    return clip_by_turn


def run_snakemake(work_directory, config, *targets):
    (work_directory / "config.yaml").write_text(yaml.safe_dump(config))
    command = [
        sys.executable,
        "-m",
        "snakemake",
        *targets,
        "--snakefile",
        Path(__file__).parents[1] / "Snakefile",
    ]
    options = ["--cores", "1", "--quiet", "all", "--directory", work_directory]
    subprocess.run([*command, *options, "--configfile", work_directory / "config.yaml"], check=True)


def check_recola(data, work_directory):
    clip_positions = write_recola(data / "ravdess", work_directory / "recola").sort_values(
        "clip_end"
    )
    corpora = {
        "clips": {"format": "ravdess", "path": str(data / "ravdess")},
        "joined": {"format": "recola", "path": str(work_directory / "recola"), "lag": LAG_SECONDS},
    }
    common_settings = {
        "protocol": "ssl",
        "target": "arousal",
        "seeds": 1,
        "methods": ["all_labels"],
    }
    experiments = {
        name: {
            "corpus": name,
            "test_speakers": [f"{prefix}{n}" for n in TEST_ACTORS],
            **common_settings,
        }
        for name, prefix in (("clips", ""), ("joined", "P"))
    }
    scores = {name: f"results/experiments/{name}/scores.parquet" for name in experiments}
    run_snakemake(
        work_directory, {"corpora": corpora, "experiments": experiments}, *scores.values()
    )

    segments = read_table(work_directory / "results/corpora/joined/segments.parquet")
    segments = segments.assign(middle=(segments["start"] + segments["end"]) / 2).sort_values(
        "middle"
    )
    segments = pd.merge_asof(
        segments,
        clip_positions,
        left_on="middle",
        right_on="clip_end",
        by="recording",
        direction="forward",
    )
    accuracy = (segments["arousal"] == segments["truth"]).mean()
    no_lag_settings = RecolaCorpus(path=work_directory / "recola", lag=0)
    no_lag_labels = recola.annotate_segments(
        no_lag_settings, recola.scan_recordings(no_lag_settings), segments
    )["arousal"]
    print(
        f"{len(clip_positions)} clips gave {len(segments)} VAD segments; "
        f"{accuracy:.1%} have the clip's label"
    )
    print(f"with `lag: 0`, {(no_lag_labels == segments['truth']).mean():.1%} would")
    uar = {
        name: 100 * read_table(work_directory / path).query("method == 'all_labels'")["uar"].mean()
        for name, path in scores.items()
    }
    print(f"all_labels UAR: {uar['clips']:.1f} on clips, {uar['joined']:.1f} through the reader")
    return accuracy >= 0.95 and abs(uar["clips"] - uar["joined"]) <= 3


def check_iemocap(data, work_directory):
    clip_by_turn = write_iemocap(data / "crema-d", work_directory / "iemocap")
    corpora = {
        "cremad": {"format": "cremad", "path": str(data / "crema-d")},
        "iemocap": {"format": "iemocap", "path": str(work_directory / "iemocap")},
    }
    tables = [f"results/corpora/{name}/segments.parquet" for name in corpora]
    run_snakemake(work_directory, {"corpora": corpora}, *tables)
    cremad_segments, iemocap_segments = (
        read_table(work_directory / path).set_index("segment") for path in tables
    )
    expected = cremad_segments.filter(like="votes_").rename(
        columns=lambda n: f"votes_{IEMOCAP_EMOTIONS[n[6:]].lower()}"
    )
    actual = iemocap_segments.filter(like="votes_").rename(index=clip_by_turn)
    match_mask = actual.eq(expected.reindex(columns=actual.columns, fill_value=0)).all(axis=1)
    print(f"{match_mask.sum()} of {len(match_mask)} clips have the same votes through both readers")
    return match_mask.all()


def main():
    parser = build_parser(__doc__)
    parser.add_argument("work", type=Path, help="a directory for the layouts and runs (600 MB)")
    options = parser.parse_args()
    passed = [
        check(options.data.resolve(), options.work.resolve())
        for check in (check_recola, check_iemocap)
    ]
    sys.exit(0 if all(passed) else "A check failed.")


if __name__ == "__main__":
    main()
