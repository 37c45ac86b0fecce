"""Builds the config entry of the user's corpus, with its manifest and annotations directory."""

from argparse import Namespace
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path

import pandas as pd

from affectflow.commands.init.annotations import (
    AnnotationScan,
    find_annotations,
    link_annotations,
    make_absolute,
)
from affectflow.commands.init.config import Entry, UsedNames, find_unused_name
from affectflow.commands.init.corpora import are_long_recordings, detect_format, scan_entry
from affectflow.commands.init.manifest import (
    build_manifest,
    describe_skipped,
    expand_channels,
    get_recording_names,
    list_media_files,
)
from affectflow.corpora.annotations.speakers import MissingDyadsError
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.manifest.speakers import GROUP_COLUMN
from affectflow.corpora.manifest.turns import UNKNOWN_SPEAKER
from affectflow.errors import InputError
from affectflow.tables.reading import read_user_table
from affectflow.tables.times import find_time_columns
from affectflow.tables.writing import write_csv


def build_user_corpus(
    flags: Namespace, used: UsedNames, rollback: ExitStack
) -> tuple[str, Entry, Inventory, list[str]]:
    """Return the corpus's name, its entry without views, its scan, and messages for the user.

    Each file that is created registers its deletion on `rollback`.
    """
    needs_manifest = flags.pattern or (flags.channels and flags.path.is_dir())
    detected = None if needs_manifest else detect_format(flags.path)
    if detected and flags.channels:
        raise InputError(f"--channels is for a folder. Give {flags.path} a column 'channel'.")
    corpus = detected or {"format": "manifest", "path": str(flags.output.with_suffix(".csv"))}
    is_manifest, manifest = corpus["format"] == "manifest", Path(corpus["path"])
    name = find_unused_name("corpora", "mine" if is_manifest else corpus["format"], used)

    messages: list[str] = []
    if not detected:
        if manifest.exists():
            raise InputError(f"{manifest} exists already. Move it, or choose another --output.")
        names, non_media, messages = list_media_files(flags.path)
        rows, unmatched = build_manifest(flags.path, names, flags.pattern, manifest)
    elif is_manifest:
        rows = read_user_table(manifest, ["file"])
        messages = [f"The recordings are those that {manifest} lists."] * (manifest != flags.path)
    else:
        rows = pd.DataFrame()
    files = [str(manifest.parent / f.replace("\\", "/")) for f in rows.get("file", ()) if f]

    parents = _list_directories(files, manifest) if detected else [make_absolute(flags.path)]
    roots = [make_absolute(flags.annotations)] if flags.annotations else parents
    directory = _choose_annotation_directory(flags, name, used, parents)
    roots = [make_absolute(directory)] * directory.is_dir() + roots
    scan = find_annotations(roots, files, manifest, flags.tiers, flags.target)

    if not detected:
        read = {path.resolve() for path in scan.files}
        unread = [path for path in non_media if (flags.path / path).resolve() not in read]
        rows, speaker_notes = _add_speakers(rows, scan, flags)
        rollback.callback(manifest.unlink, missing_ok=True)
        write_csv(rows, manifest)
        messages = [
            f"Wrote {manifest}: {len(names) - len(unmatched)} of {len(names)} recordings fit.",
            "Runs read only the files that it lists, so give any later recording a row there.",
            *describe_skipped(unread, "no audio or video"),
            *messages,
            *describe_skipped(unmatched, "not named like the pattern"),
            *speaker_notes,
        ]
    is_relative = not manifest.is_absolute()
    messages += scan.messages + link_annotations(directory, scan, roots, rollback, is_relative)
    can_infer = is_manifest and not flags.segmentation
    method = _choose_segmentation(rows, files, scan) if can_infer else flags.segmentation
    if can_infer and method:
        messages.append(f"The recordings will be cut into parts, by `segmentation: {method}`.")
    options = {
        "segmentation": method,
        "missing_labels": flags.missing_labels,
        "annotations": str(directory),
        "tiers": scan.tiers,
    }
    corpus |= {key: value for key, value in options.items() if value is not None}
    inventory = None
    if not detected:
        has_roles = flags.channels and speaker_notes
        if not has_roles or any(map(GROUP_COLUMN.fullmatch, rows)):
            with suppress(MissingDyadsError):
                inventory = scan_entry(corpus)
        if not inventory:
            messages += _add_dyads(rows, corpus)
    return name, corpus, inventory or scan_entry(corpus), messages


def _add_dyads(rows: pd.DataFrame, corpus: Entry) -> list[str]:
    """Write a column `dyad` for the user to check, for speaker names that are only roles."""
    names = get_recording_names(rows)
    write_csv(rows.assign(dyad=rows.get("dyad", names).fillna(names)), Path(corpus["path"]))
    return [
        f"Check the column `dyad` in {corpus['path']}. It says that each recording has new "
        "people. Give recordings that share a person the same value, or a test could meet a "
        "voice that was learnt."
    ]


def _choose_annotation_directory(
    flags: Namespace, name: str, used: UsedNames, parents: list[Path]
) -> Path:
    """Choose a directory that is neither inside the corpus's `parents` nor another study's."""
    if requested := flags.annotations:
        if not requested.exists():
            raise InputError(f"--annotations: there is no {requested}.")
        if requested.is_dir() and not any(map(make_absolute(requested).is_relative_to, parents)):
            return requested
    allowed = [path.resolve() for path in [*parents, *([requested] if requested else [])]]

    def is_free(directory: Path) -> bool:
        links = (path.resolve() for path in directory.rglob("*") if path.is_symlink())
        is_reusable = all(any(map(path.is_relative_to, allowed)) for path in links)
        return is_reusable and ("annotations", str(directory).lower()) not in used

    # A numbered corpus name means that another study uses this working directory.
    first = [] if "-" in name else ["annotations"]
    names = chain(first, [f"annotations-{name}"], (f"annotations-{name}-{n}" for n in count(2)))
    return next(filter(is_free, (flags.output.parent / candidate for candidate in names)))


def _list_directories(files: list[str], manifest: Path) -> list[Path]:
    """List the top directories of `files`, and the manifest's unless it contains the cwd."""
    directories = {make_absolute(Path(path).parent) for path in files}
    if files and not Path.cwd().is_relative_to(home := make_absolute(manifest.parent)):
        directories.add(home)
    return sorted(d for d in directories if d.is_dir() and directories.isdisjoint(d.parents))


def _add_speakers(
    rows: pd.DataFrame, scan: AnnotationScan, flags: Namespace
) -> tuple[pd.DataFrame, list[str]]:
    if flags.channels:
        return expand_channels(rows, flags.channels)
    if "speaker" in rows:
        return rows, []
    if scan.has_speakers:
        return _add_unannotated_dyads(rows, scan.entries)
    if flags.pattern:
        raise InputError(
            f"the pattern '{flags.pattern}' needs a {{speaker}}, since no annotation names one."
        )
    return rows.assign(speaker=UNKNOWN_SPEAKER), [
        f"Nothing says who speaks, so all recordings have the speaker '{UNKNOWN_SPEAKER}', and no "
        "score from them is for new speakers. Fill in the column `speaker`, or start again with a "
        f"flag such as --pattern '{{speaker}}/{{label}}_*'. One file is {rows['file'].iloc[0]}."
    ]


def _add_unannotated_dyads(
    rows: pd.DataFrame, entries: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Give each unannotated recording a dyad if no speaker recurs in the annotated ones.

    Otherwise they get no speaker and are excluded, since a speaker could leak across a split.
    """
    recording_counts = entries[entries["speaker"] != ""].groupby("speaker")["recording"].nunique()
    stems = rows["file"].map(lambda file: Path(file).stem)
    is_new = ~stems.str.casefold().isin(entries["recording"].str.casefold())
    has_groups = any(map(GROUP_COLUMN.fullmatch, rows))
    are_disjoint = entries["recording"].nunique() > 1 and recording_counts.max() == 1
    if has_groups or not are_disjoint or not is_new.any():
        return rows, []
    return rows.assign(dyad=stems[is_new]), [
        f"{is_new.sum():,} recordings have no annotations. Each is taken to hold new people, as "
        "the others do. If one does not, give it and their other recording one `dyad`."
    ]


def _choose_segmentation(rows: pd.DataFrame, files: list[str], scan: AnnotationScan) -> str | None:
    if any(find_time_columns(side, rows) for side in ("start", "end")):
        return None
    if scan.answers["is_trace"].any():
        return "windows"
    is_timed = "start" in scan.answers and scan.answers["start"].notna().any()
    # A label of a whole file implies that the file is one segment.
    is_presegmented = "label" in rows or (len(scan.answers) > 0 and not is_timed)
    return "vad" if scan.has_turns or (not is_presegmented and are_long_recordings(files)) else None
