"""Loading of the files under a corpus's `annotations`, with exclusions for unusable ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.file_index import FileIndex
from affectflow.core.item_codes import ITEM, find_files_by_content
from affectflow.core.names import is_placeholder, normalise_speaker
from affectflow.core.types import Exclusion
from affectflow.corpora.annotations.files import TABLE_SUFFIXES, list_annotation_files
from affectflow.corpora.annotations.long_tables import ANSWER, NoAnswersError, read_answers
from affectflow.corpora.annotations.tiers import (
    TierEntry,
    format_names,
    read_tier_entries,
    strip_person_names,
)
from affectflow.errors import InputError
from affectflow.tables.exports import UnsupportedExportError, describe_unread_file
from affectflow.tables.tier_files import AUDACITY, RTTM

LABEL = "label"
NO_RECORDING = (
    "names no recording of the corpus (name a file as its recording, with a folder for each rater)"
)


class Annotations:
    def __init__(self, settings: CorpusSettings, recordings: Iterable[Mapping[str, str]]) -> None:
        """`recordings` has each recording's `audio` file, and any `video`."""
        assert settings.annotations
        self.root, self._settings = settings.annotations, settings
        pairs = [(files.get("video"), files["audio"]) for files in recordings if files.get("audio")]
        self._audio_of = {video: audio for video, audio in pairs if video}
        self._audio_of |= {audio: audio for _, audio in pairs}
        self._index = FileIndex(self._audio_of, settings.path.parent)
        self.find_audio = cache(self._find_audio)
        self.paths = list_annotation_files(self.root)
        self._stems = {str(path.with_suffix("")) for path in self.paths}
        self._excluded_speakers = set(map(normalise_speaker, settings.without_speakers))
        self.notes: list[str] = []
        self.excluded: list[Exclusion] = []
        self.used_sources: set[str] = set()
        """The files that gave a turn, a speaker or an answer."""

        files = filter(Path.is_file, self.paths)
        entries, unread = read_tier_entries(files, settings.tiers, self._index)
        self._check_tiers(entries, unread)
        self.entries: dict[str, list[TierEntry]] = self._group_by_audio(entries)
        """By the recording's audio file."""
        self._tier_files = {entry.source for entry in entries}

    def _find_audio(self, name: str) -> list[str]:
        """Return the audio files that this stem or path could mean."""
        if name in self._audio_of and "/" in name:
            return [self._audio_of[name]]
        # An annotation file's own path may have a directory for its rater.
        files = self._index.find(name, may_be_raters=name in self._stems)
        return sorted({self._audio_of[file] for file in files})

    @cached_property
    def tables(self) -> pd.DataFrame:
        """The answers of the long tables and traces. Only some runs need them at the start."""
        tables, target = [pd.DataFrame([ANSWER])[:0]], self._settings.default_target
        for path in (path for path in self.paths if str(path) not in self._tier_files):
            if path.exists() and path.samefile(self._settings.path):
                continue
            try:
                is_table = path.suffix.lower() in TABLE_SUFFIXES
                if not (is_table and path.exists() and path.stat().st_size):
                    raise NoAnswersError(describe_unread_file(path))
                table, notes = read_answers(path, self.root, target, self.find_audio)
                tables.append(table)
                self.notes += notes
            except InputError as error:
                # A text file may be anything, such as a transcript.
                is_other = isinstance(error, NoAnswersError) or path.suffix.lower() == ".txt"
                if path == self.root or not is_other or isinstance(error, UnsupportedExportError):
                    raise
                self.excluded.append(Exclusion(str(path), "", str(error)))
        answers = pd.concat(tables, ignore_index=True)
        placeholders = list(filter(is_placeholder, answers["speaker"].unique()))
        answers.loc[answers["speaker"].isin(placeholders), "speaker"] = ""
        return self.resolve_items(answers)

    def resolve_items(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Return `answers` with the file, channel and times that each item code stands for."""
        items = {code: match for code in answers["item"].unique() if (match := ITEM.match(code))}
        if not items:
            return answers
        content_ids = {match["content"] for match in items.values()}
        files = find_files_by_content(content_ids, set(self._audio_of.values()))
        rows = [
            (code, file, str(int(channel, 16)), int(start, 16) / 1000, int(end, 16) / 1000)
            for code, match in items.items()
            for content_id, channel, _, start, end in [match.groups()]
            for file in files.get(content_id, ())
        ]
        columns = ["file", "channel", "start", "end"]
        is_resolved = answers["item"].isin([row[0] for row in rows])
        located = pd.DataFrame(rows, columns=["item", *columns])
        located = answers[is_resolved].drop(columns=columns).merge(located)
        return pd.concat([answers[~is_resolved], located], ignore_index=True) if rows else answers

    @cached_property
    def annotated_speakers(self) -> set[str]:
        """The keys of the speakers whom answers name."""
        labelled = {entry.speaker for entry in chain(*self.entries.values()) if entry.is_label}
        return set(map(normalise_speaker, labelled.union(self.tables["speaker"].unique()))) - {""}

    def is_included(self, speaker: str) -> bool:
        return normalise_speaker(speaker) not in self._excluded_speakers

    def list_answers(self) -> pd.DataFrame:
        """Return the tables' answers and the tiers' labels, without excluded speakers."""
        labels = [
            ANSWER
            | entry._asdict()
            | {"file": file, "where": f"'{entry.tier}' at {entry.start:g} s"}
            for file, entries in self.entries.items()
            for entry in entries
            if entry.is_label
        ]
        answers = self.tables
        if labels:
            tiers = pd.DataFrame(labels, columns=list(ANSWER)).assign(name=LABEL, is_tier=True)
            answers = pd.concat([answers, tiers], ignore_index=True)
        included = filter(self.is_included, answers["speaker"].unique())
        return answers[answers["speaker"].isin(included)]

    def _check_tiers(self, entries: list[TierEntry], unread: list[str]) -> None:
        named = {e.tier: e for e in entries if e.text and e.tier not in (AUDACITY, RTTM)}
        labels = [name for name, entry in named.items() if entry.is_label]
        kinds = {strip_person_names(n, named[n].speaker, named[n].rater) for n in labels}
        if len(kinds) > 1 and not self._settings.tiers:
            raise InputError(
                f"{self.root} has several tiers that could hold labels: {format_names(labels)}. "
                'Choose with `tiers`, such as `tiers: emotion` or `tiers: "{speaker}_emotion"`.'
            )
        transcripts = list(dict.fromkeys(e.tier for e in entries if e.text and not e.is_label))
        notes = {
            "hold free text, so they give turns and no labels": transcripts,
            "do not fit `tiers`, and are not read": unread,
        }
        self.notes += [f"These tiers {key}: {format_names(t)}." for key, t in notes.items() if t]

    def _group_by_audio(self, entries: list[TierEntry]) -> dict[str, list[TierEntry]]:
        by_source: dict[tuple[str, str], list[TierEntry]] = defaultdict(list)
        for entry in entries:
            by_source[entry.source, entry.recording].append(entry)
        by_audio: dict[str, list[TierEntry]] = defaultdict(list)
        for (source, stem), group in by_source.items():
            self._stems.add(name := f"{Path(source).parent}/{stem}")
            if len(files := self.find_audio(name)) == 1:
                by_audio[files[0]] += group
                self.used_sources.add(source)
            else:
                reason = f"could be about {format_names(files)}" if files else NO_RECORDING
                self.excluded.append(Exclusion(source, "", f"'{stem}' {reason}"))
        return self._assign_raters(by_audio)

    def _assign_raters(self, by_audio: dict[str, list[TierEntry]]) -> dict[str, list[TierEntry]]:
        """Name raters after their directories, where several hold labels for one recording.

        That also overrides ELAN's annotator, which raters inherit from a lab's template.
        """
        is_named = "{rater}" in (self._settings.tiers or "")
        sources = defaultdict(set)
        for file, entries in by_audio.items():
            for entry in (e for e in entries if e.is_label and not (is_named and e.rater)):
                sources[file, entry.rater].add(entry.source)
        ambiguous = {
            r for (_, r), paths in sources.items() if len({Path(p).parent for p in paths}) > 1
        }
        if not ambiguous:
            return dict(by_audio)
        raters = {
            (source, rater): Path(source).parent.relative_to(self.root).as_posix()
            for (_, rater), paths in sources.items()
            for source in paths
            if rater in ambiguous
        }
        self.notes.append(
            f"These folders hold labels for the same recordings, so each counts as a rater: "
            f"{format_names(sorted(set(raters.values())))}. Keep older copies outside {self.root}."
        )
        return {
            file: [e._replace(rater=raters.get((e.source, e.rater), e.rater)) for e in entries]
            for file, entries in by_audio.items()
        }
