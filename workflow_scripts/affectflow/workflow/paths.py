"""The paths of results, as Snakemake patterns."""

_CORPUS = "results/corpora/{corpus}"
SEGMENTS = _CORPUS + "/segments.parquet"
EXCLUDED = _CORPUS + "/excluded.csv"
FEATURES = _CORPUS + "/features/{view}.parquet"
FEATURES_CSV = _CORPUS + "/features/{view}.csv"
CORPUS_TABLES = _CORPUS + "/tables"

_EXPERIMENT = "results/experiments/{experiment}"
SCORES = _EXPERIMENT + "/scores.parquet"
PREDICTIONS = _EXPERIMENT + "/predictions.parquet"
SPLIT = _EXPERIMENT + "/split.csv"
TABLES = _EXPERIMENT + "/tables"
FIGURES = _EXPERIMENT + "/figures"
MODEL = _EXPERIMENT + "/model"
LABELS = _EXPERIMENT + "/labels.csv"
LABEL_NEXT = _EXPERIMENT + "/label_next.csv"
TIMELINES = _EXPERIMENT + "/timelines"

REPORT = "results/report.html"
# Another config in the same directory overwrites `REPORT`, but not this copy.
CORPUS_REPORT = _CORPUS + "/report.html"


def get_staging_path(path: str) -> str:
    """Return where a job writes what publishing.py later copies to `path`."""
    return path.replace("results/", "results/work/", 1)


def get_publishing_log(name: str, path: str) -> str:
    """Return the log of the rule `publish_<name>`, which must have all wildcards of `path`."""
    directory = path.removeprefix("results/").rpartition("/")[0].replace("/features", "/{view}")
    return f"results/logs/{directory}/publish_{name}.log"


# The remaining files are intermediate, and may change between releases.
PUBLISHED = "results/work/published"

_CORPUS_WORK = "results/work/corpora/{corpus}"
SYNTHETIC_LISTING = _CORPUS_WORK + "/listings/{source}.json"
CUTS = _CORPUS_WORK + "/cuts/{shard}.parquet"
SOURCE_STATISTICS = _CORPUS_WORK + "/loans/{statistics}.safetensors"
CORPUS_METADATA = _CORPUS_WORK + "/facts.json"

_VIEW_WORK = _CORPUS_WORK + "/views/{view}"
WEIGHTS = _VIEW_WORK + "/weights.json"
VIDEO_FRAMES = _VIEW_WORK + "/video_frames/{shard}.parquet"
VIDEO_PART = _VIEW_WORK + "/video_parts/{part}.parquet"
AUDIO_FEATURES = _VIEW_WORK + "/audio_features/{shard}.parquet"
FRAME_FEATURES = _VIEW_WORK + "/frame_features/{shard}.parquet"
TABLE_FEATURES = _VIEW_WORK + "/table_features.parquet"
PREPARED_FEATURES = _VIEW_WORK + "/features.parquet"
# One job covers the whole corpus, and `s` is the shard that contains every recording.
PROBE_FEATURES = _VIEW_WORK + "/probe_features/s.parquet"
VIEW_METADATA = _VIEW_WORK + "/facts.json"

_EXPERIMENT_WORK = "results/work/experiments/{experiment}"
SHARED_RECORDINGS = _EXPERIMENT_WORK + "/shared.parquet"
RUN_SCORES = _EXPERIMENT_WORK + "/{run}.scores.parquet"
RUN_PREDICTIONS = _EXPERIMENT_WORK + "/{run}.predictions.parquet"
SEEDS = "seeds-{first}-{last}"
# The runs of `protocol: train`: the stored model's, the baselines', and one for each single view.
HELD_OUT, BASELINES, SINGLE_VIEW_PREFIX = "held-out", "baselines", "alone-"
SUMMARY = _EXPERIMENT_WORK + "/summary.json"
DRAWINGS = _EXPERIMENT_WORK + "/drawings.json"
TIMELINE_DRAWINGS = _EXPERIMENT_WORK + "/timeline_drawings.json"
