"""Detection of media files: by suffix where it is conclusive, and otherwise by probing."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from os.path import splitext
from pathlib import Path

from affectflow.core.file_index import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from affectflow.media.containers import open_container

# FFmpeg also opens text and images as video, and playlists, which only refer to other files.
IGNORED_FORMATS = {"tty", "bin", "adf", "idf", "xbin", "hls", "dash", "concat", "imf", "image2"}
NOT_UTF8_REASON = "its name is not UTF-8 text, so no table can hold it; rename it"


def is_video(path: str) -> bool:
    """Return whether the suffix of `path` allows a video track. The file is not opened."""
    return not path.lower().endswith(AUDIO_SUFFIXES)


def select_media_files(paths: Sequence[str]) -> list[str]:
    """Filter `paths` suffix by suffix, so that a corrupt recording is kept and reported later."""
    paths_by_suffix = defaultdict(list)
    for path in paths:
        paths_by_suffix[splitext(path)[1].lower()].append(path)  # noqa: PTH122 (pathlib is slower)
    media, media_suffixes = set(), AUDIO_SUFFIXES + VIDEO_SUFFIXES
    for suffix, group in paths_by_suffix.items():
        if suffix in media_suffixes or any(map(detect_track_types, sample_paths(group))):
            media.update(group)
    return [path for path in paths if path in media]


def sample_paths(paths: Sequence[str]) -> Sequence[str]:
    """Return at most 20 evenly spaced elements of `paths`."""
    return paths[:: len(paths) // 20 + 1]


def escape_path(path: str) -> str:
    """Replace the bytes of `path` that are not UTF-8 with backslash escapes."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def detect_track_types(path: str) -> set[str]:
    """Return which of "audio" and "video" the file has. A still image is not video."""
    import av

    track_types: set[str] = set()
    if not Path(path).is_file():
        return track_types
    with suppress(av.FFmpegError, ValueError), open_container(Path(path)) as container:
        if container.format.name in IGNORED_FORMATS:
            return track_types
        if any(getattr(track.codec_context, "rate", 0) for track in container.streams.audio):
            track_types.add("audio")
        for track in container.streams.video:
            packets = (packet for packet in container.demux(track) if packet.size)
            if len(list(islice(packets, 2))) == 2:
                track_types.add("video")
    return track_types
