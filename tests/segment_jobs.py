"""A study in the working directory, whose jobs up to segments.parquet run in this process."""

from pathlib import Path

import numpy as np
import soundfile
import yaml

from affectflow.cli import main
from affectflow.storage import read_job_metadata, read_table
from affectflow.workflow import paths
from affectflow.workflow.config import load_config
from affectflow.workflow.jobs import cuts, segments
from affectflow.workflow.planning import make_plan
from affectflow.workflow.tasks import CorpusTask, CutsTask
from annotated import write_files
from rater import read_page_data


def write_noise(file, seed, seconds=1.0):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(file, np.random.default_rng(seed).normal(0, 0.1, int(16000 * seconds)), 16000)


def run_segments(manifest, annotations=(), **settings):
    """Write the inputs, and return the segments by name and the job's notes and exclusions."""
    Path("annotations").mkdir(exist_ok=True)
    write_files(Path("annotations"), dict(annotations))
    Path("m.csv").write_text(manifest)
    corpus = {"format": "manifest", "path": "m.csv", "annotations": "annotations", **settings}
    Path("affectflow.yaml").write_text(yaml.safe_dump({"corpora": {"c": corpus}}))
    plan = make_plan(load_config({"corpora": {"c": corpus}}), check_extras=False)

    def read_task(task_type, job):
        return task_type.model_validate_json(Path(plan.task_files[f"{job} c"]).read_bytes())

    cut_paths = []
    for shard, listing in plan.listings["c"]["audio"].items():
        cut_paths.append(Path(paths.CUTS.format(corpus="c", shard=shard)))
        cuts.run(read_task(CutsTask, "cuts"), Path(listing), cut_paths[-1])
    table, metadata = (
        Path(path.format(corpus="c")) for path in (paths.SEGMENTS, paths.CORPUS_METADATA)
    )
    segments.run(read_task(CorpusTask, "segments"), cut_paths, table, metadata)
    return read_table(table).set_index("segment", drop=False), read_job_metadata(metadata)


def write_page(*flags):
    """Run `affectflow label`, and return the data in its page."""
    page = Path(f"page-{len(list(Path().glob('*.html')))}.html")
    assert main(["label", "--output", str(page), *flags]) == 0
    return read_page_data(page)


def get_labels(table, column="label"):
    """Return the values that are not missing, by file."""
    return table.set_index("file").get(column, table["file"][:0]).dropna().to_dict()
