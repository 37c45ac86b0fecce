"""Find recordings that occur in two corpora, or in a corpus and a stored model's training data."""

import hashlib
import os
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.datasets.speaker_leakage import NO_DUPLICATES
from affectflow.media.matching import build_sketch, find_matches, query_sketch
from affectflow.model.sources import FingerprintSet, read_sources
from affectflow.storage import read_matrix, read_segment_ids, read_table

MIN_DISTINCT_FRACTIONS = 4
"""Feature rows with fewer distinct non-integer values may be equal by chance."""


def find_duplicate_recordings(files: ExperimentFiles) -> pd.DataFrame:
    """Return a table like `NO_DUPLICATES`, from equal paths, digests and audio fingerprints."""
    cuts = pd.concat(map(_read_cuts, files.corpora), ignore_index=True)
    digests = cuts["digests"].explode().dropna()
    paths = cuts["file"][cuts["file"] != ""].map(os.path.realpath)
    links = [*_link_equal_keys(digests, cuts["corpus"]), *_link_equal_keys(paths, cuts["corpus"])]
    if len(files.corpora) > 1:
        links += find_matches(cuts["fingerprint"])
    pairs = np.array([*links, *((b, a) for a, b in links)], int).reshape(-1, 2)
    ids = cuts[["corpus", "segment"]].to_numpy()
    tables = [pd.DataFrame(np.hstack(list(ids[pairs.T])), columns=NO_DUPLICATES.columns)]
    scored = cuts[cuts["corpus"].isin([corpus.name for corpus in files.training + files.tested])]
    for name, path in files.models.items():
        for fingerprints in (source.fingerprints for source in read_sources(path)):
            is_seen = scored.index.isin(digests.index[digests.isin(fingerprints.digests.tolist())])
            is_seen |= query_sketch(scored["fingerprint"], fingerprints.sketch)
            rows = scored.loc[is_seen, ["corpus", "segment"]]
            tables.append(rows.assign(other_corpus=name, other_segment=""))
    table = pd.concat(tables).astype("str").query("corpus != other_corpus").drop_duplicates()
    return table.sort_values(list(table), ignore_index=True)


def compute_fingerprints(corpus: CorpusFiles, segments: Iterable[str]) -> FingerprintSet:
    """Return the sorted digests and the audio sketch by which `segments` can be recognised."""
    cuts = _read_cuts(corpus)
    cuts = cuts[cuts["segment"].isin(segments)]
    digests = cuts["digests"].explode().dropna().to_numpy(np.int64)
    return FingerprintSet(np.unique(digests), build_sketch(cuts["fingerprint"]))


def _read_cuts(corpus: CorpusFiles) -> pd.DataFrame:
    """Return the cuts with the `digests` of their samples and of their rows in `user_tables`."""
    cuts = pd.concat(map(read_table, corpus.cuts), ignore_index=True)
    digests = {
        segment: [_compute_digest(sample_digest.encode())] if sample_digest else []
        for segment, sample_digest in zip(cuts["segment"], cuts["sample_digest"], strict=True)
    }
    for path in corpus.user_tables:
        segments = read_segment_ids(path).tolist()
        rows = np.sort(np.nan_to_num(read_matrix(path, np.arange(len(segments)))[0]), axis=1)
        fraction_counts = ((np.diff(rows, axis=1, prepend=0) != 0) & (rows % 1 != 0)).sum(axis=1)
        # A repeated row is a placeholder, such as a tool writes where it detects no face.
        is_unique = ~pd.Series(map(bytes, rows)).duplicated(keep=False).to_numpy()
        for row in np.flatnonzero(is_unique & (fraction_counts >= MIN_DISTINCT_FRACTIONS)):
            digests[segments[row]].append(_compute_digest(rows[row].tobytes()))
    return cuts.assign(corpus=corpus.name, digests=list(digests.values()))


def _compute_digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def _link_equal_keys(keys: pd.Series, corpora: pd.Series) -> Iterator[tuple[int, int]]:
    """Pair each row's index with that of the first row with its key in each other corpus."""
    rows = pd.DataFrame({"key": keys, "corpus": corpora[keys.index]}).reset_index()
    pairs = rows.merge(rows.drop_duplicates(["key", "corpus"]), on="key")
    pairs = pairs[pairs["corpus_x"] != pairs["corpus_y"]]
    yield from zip(pairs["index_x"], pairs["index_y"], strict=True)
