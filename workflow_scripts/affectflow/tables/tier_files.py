"""Read ELAN, Praat, Audacity and RTTM files as lists of tiers."""

import codecs
import csv
import io
import re
import struct
from collections import defaultdict, deque
from functools import partial
from itertools import chain, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from unicodedata import normalize
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, parse

import numpy as np

from affectflow.core.file_index import FileIndex
from affectflow.core.names import is_placeholder
from affectflow.errors import InputError
from affectflow.tables.cells import is_missing_number, parse_number
from affectflow.tables.reading import iter_unquoted_rows, open_text

AUDACITY, RTTM = "Audacity labels", "RTTM turns"
RTTM_ROW = re.compile(r"(?i)SPEAKER (\S+) \S+ (\S+) ([^-]\S*) \D\S* \S+ (\S+)( <?NA>?| [.\d]+){,2}")
RTTM_OTHER = re.compile(r";;|#|(SPKR-INFO|SEGMENT|NO[NS_]\S+|LEXEME|FILLER|EDIT|IP|SU|CB|A/P)$")
ANY_SPEECH = ("speech", "overlap")
MIN_REMAINDER_SECONDS = 0.5
ELAN_UNITS_PER_SECOND = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30000 / 1001}
# Captures a TextGrid's strings and numbers. Skips its file type, comments, indices and keys.
TOKEN = re.compile(r'\A.*"ooText.*|("(?:[^"]|"")*+"?|[-+.\d][^\s!]*)|!.*|\[.*?\]|[^\s="!\[]+')
COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
ACCENTS = str.maketrans(COMBINING_MARKS, "`'^~!\"o:<,;")
LETTERS = "àáâãäåąćçčďèéêëęěǧìíîïńñňòóôõöőřśšťùúûüůűýÿźżž"
TRIGRAPHS = {normalize("NFD", char).translate(ACCENTS): char for char in LETTERS + LETTERS.upper()}
TRIGRAPHS |= zip(re.findall(r"\S+", "ss ae Ae oe o/ O/ l/ L/ d- D-"), "ßæÆœøØłŁđĐ", strict=True)

Interval = tuple[float, float, str]  # Start, end (seconds; NaN if unknown) and text.


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]
    speaker: str = ""
    rater: str = ""
    recording: str = ""


def read_tier_file(path: Path, index: FileIndex) -> list[Tier]:
    """Return no tiers for any other type of file, such as a table or a README."""
    readers = {".textgrid": _read_textgrid, ".rttm": _read_rttm, ".txt": _read_audacity}
    read = (readers | {".eaf": partial(_read_eaf, index=index)}).get(path.suffix.lower())
    try:
        return read(path) if read else []
    except (EOFError, ParseError, UnicodeError, struct.error) as error:
        raise InputError(f"{path} is cut off or malformed: {error}.") from error
    except LookupError as error:
        raise InputError(f"{path} has a missing, duplicate or unknown name: {error}.") from error
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _read_audacity(path: Path) -> list[Tier]:
    with open_text(path, "replace") as file:
        # A line that starts with a backslash holds the frequency range of the previous label.
        rows = {line: cells for line, cells in iter_unquoted_rows(file, "\t") if cells[0] != "\\"}
    if not _is_audacity([cells for cells in rows.values() if any(cells[1:])]):
        return []
    intervals: list[Interval] = []
    for line, cells in rows.items():
        start, end, label = *map(parse_number, [*cells, ""][:2]), "".join(cells[2:])
        if not np.isfinite(start + end) or "\ufffd" in label:
            raise ValueError(f"line {line} is not a start, end and label in tab-separated UTF-8.")
        if intervals and start < intervals[-1][0]:
            raise ValueError(
                f"the times restart on line {line}, so the file holds several label tracks. "
                "Export only the track with the labels. If it is one track, sort it by start time."
            )
        intervals.append((start, end, label))
    return [Tier(AUDACITY, intervals)]


def _is_audacity(rows: list[list[str]]) -> bool:
    """Reject a table: it has a header, another column count, or only samples or durations."""
    if max(map(len, rows), default=0) < 3 or any(any(cells[3:]) for cells in rows):
        return False
    starts, ends, values = np.array([[*map(parse_number, [*cells, ""][:3])] for cells in rows]).T
    labels = ("".join(rows[index][2:]) for index in np.flatnonzero(np.isnan(values)))
    has_words = not all(map(is_missing_number, labels))
    is_trace = any(starts > ends) or any((starts[:-2] < starts[2:]) & (starts[2:] < ends[:-2]))
    has_durations = np.allclose(values, ends - starts, atol=0.011) and len({*values}) > 1
    has_header = np.isnan([starts[0], ends[0]]).sum() > any(rows[0][2:])  # One can be a typo.
    return not has_header and (has_words or not (is_trace or has_durations))


def _read_rttm(path: Path) -> list[Tier]:
    with open_text(path) as file:
        rows = list(iter_unquoted_rows((line.strip().expandtabs(1) for line in file), " "))
    recordings: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for line, fields in (row for row in rows if not RTTM_OTHER.match(row[1][0])):
        turn = RTTM_ROW.fullmatch(" ".join(fields))
        if not turn or not np.isfinite(end := parse_number(turn[2]) + parse_number(turn[3])):
            example = "SPEAKER talk 1 2.5 0.8 <NA> <NA> anna <NA> <NA>"
            raise ValueError(f"line {line} is not like '{example}'. A name may hold no space.")
        speaker = "" if turn[4].lower() in ANY_SPEECH or is_placeholder(turn[4]) else turn[4]
        recordings[turn[1]][speaker].append((parse_number(turn[2]), end, ""))
    tiers = []
    for recording, turns in recordings.items():
        turns[""] = _subtract_turns(turns.pop("", []), sorted(chain(*turns.values())))
        tiers += [Tier(RTTM, turns[name], name, "", recording) for name in turns if turns[name]]
    return tiers


def _subtract_turns(unnamed: list[Interval], named: list[Interval]) -> list[Interval]:
    """Return the parts of `unnamed` outside the sorted `named`, except short remainders."""
    gap_starts = np.maximum.accumulate([0, *(end for _, end, _ in named)])
    gaps = np.column_stack([gap_starts, [*(start for start, _, _ in named), np.inf]])
    remainders = []
    for start, end, _ in unnamed:
        parts, min_duration = gaps.clip(start, end), min(MIN_REMAINDER_SECONDS, (end - start) / 2)
        remainders += parts[parts[:, 1] - parts[:, 0] > min_duration].tolist()
    return [(start, end, "") for start, end in remainders]


def _read_textgrid(path: Path) -> list[Tier]:
    """All forms store the same fields: d is a time, i a count, c a class name and s a string."""
    data, tokens = io.BytesIO(path.read_bytes()), deque[str]()
    read = partial(_read_binary_field, data)
    if data.read(12) != b"ooBinaryFile":
        read = partial(_read_text_field, tokens)
        try:
            with open_text(path) as file:
                tokens += filter(None, TOKEN.findall(file.read()))
        except UnicodeDecodeError:  # Praat also writes Latin-1, which has no byte order mark.
            tokens += filter(None, TOKEN.findall(path.read_text("cp1252")))
    header, _, _, tier_count = map(read, ["c", "d", "d", "xi"])  # x skips the `<exists>` byte.
    is_chronological, raw_tiers, tiers = header.startswith("Praat chronological"), [], []
    for _ in range(tier_count):
        tier_class, name, _, end = map(read, "csdd")
        fields = {"IntervalTier": "dds", "TextTier": "ds"}[tier_class]
        rows = [] if is_chronological else [[*map(read, fields)] for _ in range(read("i"))]
        raw_tiers.append((name, end, fields, rows))
    while tokens and is_chronological:
        *_, fields, rows = raw_tiers[read("i") - 1]
        rows.append([*map(read, fields)])
    if tokens:
        raise ValueError(f"{tokens[0]} follows the last tier, so a `size` is too small.")
    for name, end, fields, rows in raw_tiers:
        if is_chronological and fields == "dds" and not (rows and rows[-1][1] >= end):
            raise EOFError(f"the intervals of tier '{name}' do not reach its end at {end:g} s")
        tiers.append(Tier(name, [(row[0], row[-2], row[-1]) for row in rows if row[-1].strip()]))
    return tiers


def _read_text_field(tokens: deque[str], field: str) -> Any:
    token = tokens.popleft() if tokens else "the end of the file"
    if field in "cs" and token[0] == '"' and token.count('"') % 2 == 0:
        return _convert_trigraphs(token[1:-1].replace('""', '"'))
    if field not in "cs" and np.isfinite(number := parse_number(token)):
        return number if field == "d" else int(number)
    raise EOFError(f"expected a {'string' if field in 'cs' else 'number'}, found {token[:40]}")


def _read_binary_field(file: io.BytesIO, field: str) -> Any:
    layout, encoding = struct.Struct(">" + {"c": "B", "s": "H"}.get(field, field)), "latin-1"
    [value] = layout.unpack(file.read(layout.size))
    if field not in "cs":
        return value
    if value == 0xFFFF:  # This length marks UTF-16, and a count of code points follows.
        value, encoding = _read_binary_field(file, "H"), "utf-16-be"
    if len(text := codecs.getreader(encoding)(file).read(size=1, chars=value)) < value:
        raise EOFError(f"it ends in the string '{text}'")
    return _convert_trigraphs(text)


def _convert_trigraphs(text: str) -> str:
    return re.sub(r"\\([^\\]{2})", lambda match: TRIGRAPHS.get(match[1], match[0]), text)


def _read_eaf(path: Path, index: FileIndex) -> list[Tier]:
    root, tiers, times = parse(path).getroot(), [], dict[str, tuple[float, float]]()
    header = {child.tag: child for child in root}["HEADER"]
    rate = ELAN_UNITS_PER_SECOND[header.get("TIME_UNITS", "milliseconds")]
    offset = _get_media_offset(header, path.stem, index)
    values = {s.attrib["TIME_SLOT_ID"]: s.get("TIME_VALUE", "nan") for s in root.iter("TIME_SLOT")}
    slots = {slot_id: offset + float(value) / rate for slot_id, value in values.items()}
    by_id = {tier.attrib["TIER_ID"]: tier for tier in root.iter("TIER")}
    parents = {t: by_id[ref] for t in root.iter("TIER") if (ref := t.get("PARENT_REF")) in by_id}
    lineages = {tier: _follow_links(tier, parents.copy()) for tier in root.iter("TIER")}
    for tier in sorted(lineages, key=lambda tier: len(lineages[tier])):
        _resolve_times(tier, slots, times)
    for tier, lineage in lineages.items():
        texts = [(a.attrib["ANNOTATION_ID"], a.findtext("*", "")) for a in tier.iterfind("*/*")]
        rows = [(*times.pop(key), text) for key, text in texts]  # A duplicate id raises KeyError.
        speaker = next(filter(None, (ancestor.get("PARTICIPANT") for ancestor in lineage)), "")
        tiers.append(Tier(tier.attrib["TIER_ID"], rows, speaker, tier.get("ANNOTATOR", "")))
    return tiers


def _resolve_times(tier: Element, slots: dict[str, float], times: dict) -> None:
    """Add the tier's annotations to `times` by id. Unaligned ones divide their parent evenly."""
    aligned = [annotation.attrib for annotation in tier.iter("ALIGNABLE_ANNOTATION")]
    spans = {a["ANNOTATION_ID"]: (a["TIME_SLOT_REF1"], a["TIME_SLOT_REF2"]) for a in aligned}
    links = {start: end for start, end in spans.values() if np.isnan(slots[start])}
    for start, end in [span for span in spans.values() if span[0] not in links]:
        run = [start, *_follow_links(end, links)]
        for i, slot_id in enumerate(run[1:-1], start=1):
            slots[slot_id] = slots[start] + (slots[run[-1]] - slots[start]) * i / (len(run) - 1)
    times |= {key: (slots[start], slots[end]) for key, (start, end) in spans.items()}
    references = [annotation.attrib for annotation in tier.iter("REF_ANNOTATION")]
    successors = {a.get("PREVIOUS_ANNOTATION"): a["ANNOTATION_ID"] for a in references}
    for first in (a for a in references if not a.get("PREVIOUS_ANNOTATION")):
        run = _follow_links(first["ANNOTATION_ID"], successors)
        onset, offset = times[first["ANNOTATION_REF"]]
        times |= zip(run, pairwise(np.linspace(onset, offset, len(run) + 1).tolist()), strict=True)


def _follow_links(first: Any, links: dict) -> list:
    """Return the chain that starts at `first`. Its links are removed, so a cycle terminates."""
    nodes = [first]
    while nodes[-1] in links:
        nodes.append(links.pop(nodes[-1]))
    return nodes


def _get_media_offset(header: Element, stem: str, index: FileIndex) -> float:
    """Return the TIME_ORIGIN, in seconds, of the linked file that is the recording `stem`."""
    media = {unquote(m.get("MEDIA_URL", "")): m for m in header.iter("MEDIA_DESCRIPTOR")}
    names = [PureWindowsPath(file).name for file in index.find(stem)] or [f"{stem}.wav"]
    urls = [url for name in names for url in FileIndex(media).find(name)] or list(media)
    if len(offsets := {int(media[url].get("TIME_ORIGIN", 0)) / 1000 for url in urls}) > 1:
        raise ValueError(
            f"the linked files {', '.join(urls)} have different offsets, and each could be the "
            f"recording '{stem}'. Link only that recording, or list only one of them in the corpus."
        )
    return max(offsets, default=0)
