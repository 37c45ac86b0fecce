"""File discovery in RECOLA packages. Layouts vary, so directories are matched by pattern."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from affectflow.core.files import iter_files
from affectflow.core.types import Exclusion
from affectflow.errors import InputError

TARGETS = ("arousal", "valence")
RECORDING = re.compile(r"p\d{1,3}|(train|dev|devel|test)_\d{1,2}")
METADATA = re.compile(r"recola.?user.?info\.(csv|xlsx?)")
# AVEC 2018's baseline writes a second gold standard here, in addition to the distributed one.
GENERATED_GOLD_DIRECTORY = "gs_created"


class Part(NamedTuple):
    directory: str
    """A pattern for a file's parent path, in lower case and without `-`, `_` or spaces."""
    suffixes: tuple[str, ...]
    """In order of preference."""
    example: str


PARTS = {
    "audio": Part(
        "audiorecordings?|recordings/?audio",
        (".wav", ".flac"),
        "RECOLA-Audio-recordings/P16.wav or recordings_audio/train_1.wav",
    ),
    "video": Part(
        "videorecordings?|recordings/?video",
        (".mp4", ".avi"),
        "RECOLA-Video-recordings/P16.mp4 or recordings_video/train_1.mp4",
    ),
    "frame_times": Part(
        "videotimings?|video/?frametimes?", (".csv",), "RECOLA-Video-timings/P16.csv"
    ),
    "turns": Part("audiotimings?", (".csv",), "RECOLA-Audio_timings/P16.csv"),
    "shipped_audio": Part("audiofeatures", (".arff",), "RECOLA-Audio-features/P16.arff"),
    "shipped_video": Part("videofeatures", (".arff",), "RECOLA-Video-features/P16.arff"),
    "shipped_video_faces": Part("videoprobas", (".arff",), "RECOLA-Video-probas/P16.arff"),
    **{
        f"individual_{target}": Part(
            f"(annotations?|emotionalbehaviou?r|individual(ratings)?)/(.*/)?{target}",
            (".csv",),
            f"emotional_behaviour/{target}/P16.csv or ratings_individual/{target}/train_1.csv",
        )
        for target in TARGETS
    },
    **{
        f"gold_{target}": Part(
            f"(goldstandard|labels)/(.*/)?{target}",
            (".arff",),
            f"ratings_gold_standard/{target}/train_1.arff",
        )
        for target in TARGETS
    },
}


class RecolaFiles:
    """The files below `root` that belong to RECOLA, by part and by recording."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.metadata: list[Path] = []
        self.unused: list[Exclusion] = []
        self._paths: dict[str, dict[str, list[Path]]] = {part: defaultdict(list) for part in PARTS}
        for entry in iter_files(root):
            stem, _, suffix = entry.name.lower().rpartition(".")
            if METADATA.fullmatch(entry.name.lower()):
                self.metadata.append(Path(entry.path))
            elif RECORDING.fullmatch(stem):
                path = Path(entry.path)
                if part := _find_part(Path(root.name, path.parent.relative_to(root)), f".{suffix}"):
                    self._paths[part][stem.upper() if stem[0] == "p" else stem].append(path)
        self.ids = sorted({name for by_id in self._paths.values() for name in by_id})

    @property
    def is_avec(self) -> bool:
        public = [name for name in self.ids if name[0] == "P"]
        if 0 < len(public) < len(self.ids):
            raise InputError(
                f"{self.root} holds both the public modules ({public[0]}) and an AVEC package "
                f"({self.ids[-1]}). They are the same people under other names, so point `path` "
                "at one of them."
            )
        return not public

    def has(self, part: str) -> bool:
        return bool(self._paths[part])

    def find_files(self, part: str) -> dict[str, Path]:
        """Return each recording's least deeply nested file, and add duplicates to `unused`."""

        def rank(path: Path) -> tuple[bool, int, int]:
            suffix = PARTS[part].suffixes.index(path.suffix.lower())
            return GENERATED_GOLD_DIRECTORY in path.parts[-3:], len(path.parts), suffix

        selected = {}
        for name, paths in self._paths[part].items():
            selected[name], *duplicates = sorted(paths, key=rank)
            if duplicates and rank(duplicates[0]) == rank(selected[name]):
                raise InputError(
                    f"{selected[name]} and {duplicates[0]} are both {name}'s {part}. "
                    "Point `path` at a folder that holds one of them."
                )
            self.unused += [Exclusion(str(p), "", f"{selected[name]} is used") for p in duplicates]
        return selected

    def build_missing_error(self, part: str, advice: str = "") -> InputError:
        contents = sorted(path.name for path in self.root.iterdir() if path.name[0] != ".")
        return InputError(
            f"{self.root}: found no file like {PARTS[part].example}. "
            f"The folder holds: {', '.join(contents[:20]) or 'nothing'}. {advice}".strip()
        )


def _find_part(directory: Path, suffix: str) -> str | None:
    """Return the part whose directory pattern matches deepest in `directory`, or None."""
    key = re.sub(r"[-_ ]", "", directory.as_posix().lower()) + "/"
    ends = {
        name: match.end()
        for name, part in PARTS.items()
        if suffix in part.suffixes and (match := re.search(f".*({part.directory})/", key))
    }
    return max(ends, key=ends.__getitem__, default=None)
