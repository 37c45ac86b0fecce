"""Map each corpus `format` to its reader, which is imported on first use."""

from importlib import import_module
from typing import Any

from affectflow.config.corpora import CorpusSettings
from affectflow.corpora.inventory import Inventory, Reader

READERS = {
    "manifest": "affectflow.corpora.manifest",
    "ravdess": "affectflow.corpora.ravdess",
    "cremad": "affectflow.corpora.cremad",
    "recola": "affectflow.corpora.recola",
    "iemocap": "affectflow.corpora.iemocap",
}


def load_reader(corpus: CorpusSettings) -> Reader[Any]:
    """Import the module that reads `corpus.format`."""
    return import_module(READERS[corpus.format])


def scan_corpus(corpus: CorpusSettings) -> Inventory:
    """List the recordings and annotation files of `corpus`, without opening any media."""
    from affectflow.corpora.annotations.reading import Annotations

    inventory = load_reader(corpus).scan_recordings(corpus)
    if corpus.annotations:
        files = [recording.files for recording in inventory.recordings]
        inventory.annotations = inventory.annotations or Annotations(corpus, files)
        inventory.label_files += inventory.annotations.paths
    return inventory
