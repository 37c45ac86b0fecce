"""A listing is a job's input that has the paths and content digests of its shard's recordings."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from affectflow.core.types import Recording, Span
from affectflow.errors import InputError
from affectflow.workflow.state import FileContent, get_file_contents, hash_file, is_modified_since


def get_input_files(recording: Recording, source: str) -> dict[str, str]:
    """Return the files of `recording` that a job for `source` reads."""
    # A directory of per-frame tables is named after the videos, and may need their frame times.
    return recording.get_source_files(source.replace("table", "video"))


def format_listing(
    recordings: Iterable[Recording], source: str, contents: Mapping[str, FileContent]
) -> str:
    """Return the JSON listing for a job that reads `source`. `contents` is keyed by path."""
    entries = []
    for recording in sorted(recordings, key=lambda recording: recording.id):
        files = get_input_files(recording, source)
        spans, channel = recording.spans, recording.channel
        content = " ".join(f"{key}:{contents[path].digest}" for key, path in files.items())
        if source != "audio":
            spans, channel = (), 0
        elif "video" in recording.files or not files:
            # Segmentation keeps a silent segment if it has another source, but reads only audio.
            files = {**files, "video": recording.files["video"]} if files else recording.files
        entries.append((recording.id, files, spans, content, channel))
    return json.dumps(entries)


def read_listing(path: Path) -> list[Recording]:
    return [
        Recording(name, files, tuple(Span(*span) for span in spans), content, channel)
        for name, files, spans, content, channel in json.loads(path.read_bytes())
    ]


def check_files_unchanged(
    listing: Path, source: str, recording_ids: Collection[str] | None = None
) -> None:
    """Raise `InputError` if a file changed after planning, as its rows would be cached wrongly."""
    planned_ns = listing.stat().st_mtime_ns
    for recording in read_listing(listing):
        if recording_ids is not None and recording.id not in recording_ids:
            continue
        for key, path in get_input_files(recording, source).items():
            is_modified = is_modified_since(path, planned_ns)
            if is_modified and f"{key}:{hash_file(path)}" not in recording.content:
                raise InputError(f"{path}: changed during the run. Run the same command again.")


def get_input_contents(
    corpus_name: str, recordings: Iterable[Recording], sources: Collection[str]
) -> dict[str, FileContent]:
    """Return the size and digest of each file of `sources`. No other file is opened."""
    files = (get_input_files(recording, source) for recording in recordings for source in sources)
    return get_file_contents(corpus_name, (path for paths in files for path in paths.values()))
