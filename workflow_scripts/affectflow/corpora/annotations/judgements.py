"""Aggregation of one target's answers into judgements by segment and rater."""

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.names import describe_ambiguous_label, find_missing_labels, normalise_speaker
from affectflow.core.scales import find_missing_codes
from affectflow.corpora.annotations.matching import MIN_OVERLAP_FRACTION, SegmentIndex
from affectflow.corpora.schema import TargetSpec, are_ratings
from affectflow.corpora.traces import average_trace, interpolate_trace
from affectflow.errors import InputError
from affectflow.tables.cells import is_missing_number, parse_number

TRACE_KEY = ["segment", "file", "speaker", "channel", "rater"]
BY_RATER = ["row", "rater"]


def read_page_spec(answers: pd.DataFrame, name: str) -> TargetSpec:
    """Return the target's spec from the pages' `options`, such as `angry;sad` or `1 to 9`."""
    pages = answers[answers["is_page"]]
    questions = pages[pages["options"] != ""].drop_duplicates("options")
    if len(questions) > 1 and not questions["options"].str.contains(";").all():
        formatted = "; ".join(questions["options"] + " in " + questions["source"])
        raise InputError(
            f"the pages asked for '{name}' on different scales: {formatted}. Keep one."
        )
    for options in (options for options in questions["options"] if ";" not in options):
        low, _, high = map(parse_number, options.partition(" to "))
        if not low < high:
            raise InputError(f"{questions['source'].iloc[0]}: `options` must be like '1 to 9'.")
        return TargetSpec(name, "ratings", value_range=(low, high))
    classes = ";".join([*questions["options"], *pages["text"].unique()]).split(";")
    return TargetSpec(name, "classes", tuple(dict.fromkeys(filter(None, classes))))


def parse_answers(
    answers: pd.DataFrame, settings: CorpusSettings, page: TargetSpec
) -> pd.DataFrame:
    """Blank the missing values. If the other answers are ratings, add their `value`."""
    # Only a manifest has the setting, and the known corpora have no class of such a name.
    declared = getattr(settings, "missing_labels", ["NA", "NaN"])
    page_classes = {text for text in page.classes if np.isnan(parse_number(text))}
    parts = {text: text.split(";") for text in answers["text"].unique()}
    missing, ambiguous = find_missing_labels(set().union(*parts.values()) - page_classes, declared)
    cleaned = {text: ";".join(p for p in parts[text] if p not in missing) for text in parts}
    answers = answers.assign(text=answers["text"].map(cleaned).astype("str"))
    texts, is_tier = answers["text"], answers["is_tier"]
    # Numbers that a page offered as classes are codes, however many there are.
    is_coded = answers["options"].str.contains(";").any() and texts.isin(["", *page.classes]).all()
    numbers = {text: parse_number(text) for text in texts.unique()}
    # One rater's table of ratings must not turn into votes because others hold classes.
    sources = texts.groupby(is_tier if is_tier.all() else answers["source"])
    if not is_coded and any(are_ratings(group, is_tier.all()) for _, group in sources):
        for text in (t for t in numbers if np.isnan(numbers[t]) and not is_missing_number(t)):
            raise InputError(
                f"{_locate(answers, text)}: '{text}' is no plain number, but other answers on "
                "this are ratings. Classes and ratings each need a column of their own."
            )
        answers = answers.assign(value=texts.map(numbers).astype(float))
        answers["text"] = texts.mask(answers["value"].isna(), "")
        # Detect missing-value codes now, before a trace's samples are averaged.
        codes = find_missing_codes(answers["value"].dropna().to_numpy())
        is_decided = declared == [] or page.value_range or settings.get_scale(page.name)
        ambiguous = [text for text, number in numbers.items() if number in codes and not is_decided]
    for text in sorted(ambiguous)[:1]:
        raise InputError(f"{_locate(answers, text)}: {describe_ambiguous_label(text)}")
    return answers


def aggregate_answers(
    answers: pd.DataFrame, index: SegmentIndex
) -> tuple[pd.DataFrame, pd.Index, int]:
    """Return a `row`, `rater`, `text` or `value`, and `suggested` for each judgement of a segment.

    Also return the index of unmatched answers, and the number of within-rater conflicts.
    """
    is_trace = answers["is_trace"] & ("value" in answers)
    traces, unmatched = list[pd.DataFrame](), answers.index[:0]
    if is_trace.any():
        traces, unmatched = _sample_traces(answers[is_trace], index)
        answers = answers[~is_trace]
    matches = index.match(answers)
    pairs = answers.loc[matches["answer"]].reset_index(drop=True).join(matches)
    is_latest = _find_latest(pairs)
    valid = pairs[is_latest & (pairs["text"] != "")]
    valid = valid.drop_duplicates([*BY_RATER, "key", "value" if "value" in valid else "text"])
    # A rater's intervals must cover most of a segment, or its label is not about that segment.
    group_ids = pairs.groupby(BY_RATER).ngroup()
    valid = valid[valid["coverage"].groupby(group_ids).transform("sum") > 0.5]
    used = pairs["answer"][group_ids.isin(group_ids[valid.index]) | ~is_latest]
    unmatched = unmatched.union(answers.index[answers["text"] != ""].difference(used))
    repeats = valid["text"][valid["coverage"] == 1].groupby(group_ids).nunique()

    if "value" in valid:
        sums = valid.assign(value=valid["value"] * valid["coverage"]).groupby(BY_RATER)
        rows = sums.agg({"value": "sum", "coverage": "sum", "suggested": "first"}).reset_index()
        rows = pd.concat([rows.assign(value=(rows["value"] / rows["coverage"]).round(9)), *traces])
        rows = rows.drop_duplicates(BY_RATER).fillna({"suggested": ""})
    else:
        rows = valid.groupby([*BY_RATER, "text"]).agg({"coverage": "sum", "suggested": "first"})
        rows = rows.assign(coverage=rows["coverage"].clip(upper=1).round(6)).reset_index()
        rows = rows[rows["coverage"] == rows.groupby(BY_RATER)["coverage"].transform("max")]
    return rows.drop(columns="coverage"), unmatched, int((repeats > 1).sum())


def _find_latest(pairs: pd.DataFrame) -> pd.Series:
    """Return a mask of each rater's latest answers, skips included, and of undated ones."""
    if pairs["answered"].eq("").all():
        return pd.Series(True, pairs.index)
    partial_keys = pairs["key"].where(pairs["coverage"] < MIN_OVERLAP_FRACTION, -1)
    groups = [pairs["row"], pairs["rater"], partial_keys]
    # A date such as 12/03 is ambiguous, so only ISO 8601 is parsed.
    dates = pd.to_datetime(pairs["answered"], errors="coerce", utc=True, format="ISO8601")
    is_revised = pairs["text"].groupby(groups).transform("nunique") > 1
    for _, row in pairs[is_revised & dates.isna() & (pairs["answered"] != "")][:1].iterrows():
        raise InputError(
            f"{row['source']}, {row['where']}: {row['rater']} answered this twice, and "
            f"'{row['answered']}' does not say which is later. Write `answered` like "
            "2026-03-12 10:00, or delete the earlier row."
        )
    return dates.isna() | (dates == dates.groupby(groups).transform("max"))


def _sample_traces(samples: pd.DataFrame, index: SegmentIndex) -> tuple[list, pd.Index]:
    judgements, unmatched = [], samples.index[:0]
    speakers: dict[tuple[str, int], str] = {}
    for (segment, file, speaker, channel, rater), group in samples.groupby(TRACE_KEY):
        rows = index.find_rows(segment, file, speaker, channel)
        other = speakers.setdefault((rater, rows[0]), speaker) if speaker and len(rows) else speaker
        if normalise_speaker(other) != normalise_speaker(speaker):
            raise InputError(
                f"{group['source'].iloc[0]} has traces of {other} and of {speaker}, but the corpus "
                f"knows one speaker in {file or segment}. Give each a `channel` or their turns, or "
                "write the name of the one who counts as the manifest's `speaker`."
            )
        trace = group.groupby("start")["value"].mean()
        times, values = trace.index.to_numpy(float), trace.to_numpy(float)[:, None]
        edges = np.column_stack([index.start[rows], index.end[rows]])
        centres = edges.mean(axis=1) if index.time is None else index.time[rows]
        rated = interpolate_trace(times, values, centres)
        if index.time is None and len(rows):
            # A segment may be too short to hold a sample.
            means = average_trace(times, values, edges)
            rated = np.where(np.isnan(means), rated, means)
        if np.isnan(rated).all():
            unmatched = unmatched.union(group.index[group["text"] != ""][:1])
        judgement = pd.DataFrame({"row": rows, "rater": rater, "value": rated[:, 0]})
        judgements.append(judgement.dropna())
    return judgements, unmatched


def _locate(answers: pd.DataFrame, text: str) -> str:
    first = answers[answers["text"] == text].iloc[0]
    return f"{first['source']}, {first['where']}, '{first['name']}'"
