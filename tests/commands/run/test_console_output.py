import errno
import os
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.commands.run.failures import FailureCollector
from affectflow.commands.run.progress import Progress, describe_activity
from affectflow.commands.run.summary import ExperimentSummary, format_experiments
from affectflow.commands.run.terminal import Layout
from workflow_helpers import ROOT

fast_settings = settings(derandomize=True, deadline=None, max_examples=60)


@fast_settings
@given(st.lists(st.text(max_size=90), max_size=30), st.integers(10, 200), st.integers(1, 6))
def test_wrapped_text_is_escaped_and_fits_max_rows(tokens, columns, max_rows):
    lines = Layout(columns, "ascii").wrap_text(" ".join(tokens), max_rows, "  ")
    assert all(re.fullmatch("[ -~]*", line) for line in lines)
    assert sum(len(range(0, len(line) or 1, columns)) for line in lines) <= max_rows


def test_wide_characters_count_twice():
    assert Layout(10).wrap_text("怒り 喜び 悲しみ") == ["怒り 喜び", "悲しみ"]


@fast_settings
@given(st.integers(1, 120), st.integers(1, 80), st.integers(30, 150), st.integers(3, 50))
def test_summaries_fit_and_every_experiment_is_printed_or_counted(
    count, token_count, columns, max_rows
):
    sentences = ["word " * token_count + "end."] * 5
    experiments = [ExperimentSummary(f"e{n}", sentences, "62.1") for n in range(count)]
    lines = format_experiments(experiments, Layout(columns), max_rows)
    assert len(lines) <= max_rows and max(map(len, lines)) <= columns
    omitted_counts = re.findall(r"has (\d+) more", lines[-1])
    printed_count = sum(bool(re.match(r"e\d+:", line)) for line in lines)
    assert printed_count + sum(map(int, omitted_counts)) == count


def test_findings_fill_the_free_rows_round_robin():
    experiments = [ExperimentSummary(name, ["Head.", "First.", "Second."], "") for name in "ab"]
    output = "\n".join(format_experiments(experiments, Layout(), 7))
    assert output == "\na: Head.\n  - First.\n  - Second.\n\nb: Head.\n  - First."


def test_a_progress_line_advances_the_fraction():
    progress, names = Progress(), {"corpus": "nemo", "view": "audio~levelled"}
    progress.handle_record(SimpleNamespace(event="run_info", stats={"total": 2}))
    job = {"jobid": 1, "rule_name": "audio_features", "wildcards": names, "output": ["s.parquet"]}
    progress.handle_record(SimpleNamespace(event="job_info", **job))
    assert progress.parse_progress_line("s.parquet: 30 of 60 done")
    assert not progress.parse_progress_line("nemo: a note")
    status = progress.format_status()
    assert re.fullmatch(r" 25%  \S+  Describing the audio of nemo \(audio\)", status)


def test_every_rule_has_an_activity():
    text = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    rules = re.findall(r"^rule (\w+):", text, re.MULTILINE)
    assert rules and not [r for r in rules if describe_activity(r, {}) == f"Running {r}"]


def test_a_headline_always_mentions_its_caveats():
    experiments = [ExperimentSummary(n, ["Head.", "First."], "62.1", "Few speakers.") for n in "ab"]
    lines = format_experiments(experiments, Layout(), 6)
    assert lines[1:3] == ["a: Head.", "  Caution: Few speakers."]
    assert format_experiments(experiments, Layout(), 5)[1] == "a (caveats in the report): Head."


@pytest.mark.parametrize(
    ("code", "expected"),
    [(errno.ENOSPC, "disk: No space left on device"), (errno.EROFS, "results: Read-only")],
)
def test_a_disk_error_is_named_without_any_log(tmp_path, monkeypatch, code, expected):
    (tmp_path / "results").mkdir()
    failures = FailureCollector()
    assert failures.list_causes(tmp_path) == []

    def raise_error(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", raise_error)
    for (cause,) in (failures.list_causes(tmp_path), failures.list_logged_causes(tmp_path)):
        assert expected in cause
