"""Generate a synthetic corpus, and write the listings at their planned paths."""

import shutil
from pathlib import Path

from affectflow.core.files import write_text
from affectflow.corpora.registry import scan_corpus
from affectflow.workflow.listings import format_listing, get_input_contents
from affectflow.workflow.paths import get_staging_path
from affectflow.workflow.publishing import publish_results
from affectflow.workflow.tasks import CorpusTask


def run(task: CorpusTask) -> None:
    directory = Path(get_staging_path(str(task.corpus.path)))
    shutil.rmtree(directory, ignore_errors=True)
    if task.corpus.format == "recola":
        from affectflow.demo import recola

        lag = recola.LAG if task.corpus.segmentation == "windows" else 0
        recola.generate_corpus(directory, lag, has_video="video" in task.listings)
    else:
        from affectflow.demo import iemocap

        iemocap.generate_corpus(directory)
    publish_results([directory])
    shutil.rmtree(directory)
    recordings = scan_corpus(task.corpus).recordings
    contents = get_input_contents(directory.name, recordings, task.listings)
    for source, shards in task.listings.items():
        write_text(Path(shards["s"]), format_listing(recordings, source, contents))
