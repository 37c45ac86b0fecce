"""A run's progress and current activity, from Snakemake's log records."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

# Keyed by a prefix of the rule's name. The first match applies.
ACTIVITIES = {
    "generate": "Making a synthetic corpus",
    "cuts": "Cutting {corpus} into segments",
    "segments": "Reading the labels of {corpus}",
    "excluded": "Listing what was left out of {corpus}",
    "weights": "Fetching the model for {corpus} ({view}); the first time, this is a download",
    "audio_features": "Describing the audio of {corpus} ({view})",
    "probe_features": "Describing {corpus} under noise, echoes and a telephone ({view})",
    "video_frames": "Following the faces of {corpus} ({view})",
    "frame_features": "Describing the movements of {corpus} ({view})",
    "table_features": "Reading your features of {corpus} ({view})",
    "features_csv": "Writing the features of {corpus} as CSV ({view})",
    "features": "Joining the features of {corpus} ({view})",
    "prepared_features": "Joining the features of {corpus} ({view})",
    "selection": "Choosing the segments of {experiment}",
    "loans": "Learning from {corpus}, to borrow from it",
    "seed": "Training and testing {experiment}",
    "train": "Training and testing {experiment}",
    "comparison": "Comparing the features and learners of {experiment}",
    "scores": "Gathering the scores of {experiment}",
    "summary": "Making the tables and figures of {experiment}",
    "timelines": "Drawing the timelines of {experiment}",
    "report": "Writing the report",
    "publish": "Putting the results in place",
    "all": "Finishing",
}
# What a long extraction job prints: its output path, and its completed and total item counts.
PROGRESS_LINE = re.compile(r"(.+): (\d+) of (\d+) done")


class RunningJob(NamedTuple):
    rule: str
    activity: str
    outputs: list[str]


class Progress:
    """Tracks the running and finished jobs."""

    def __init__(self) -> None:
        self.running_jobs: dict[int, RunningJob] = {}
        self.job_count = self._finished_count = 0
        self._job_fractions: dict[int, float] = {}
        self._idle_activity = "Looking for what is new or has changed"
        self._start_time = time.monotonic()

    def handle_record(self, record: Any) -> None:
        match getattr(record, "event", None):
            case "run_info":
                self.job_count = record.stats["total"]
                self._idle_activity = "Starting the next step"
            case "job_info":
                rule, outputs = record.rule_name, record.output
                activity = describe_activity(rule, record.wildcards)
                self.running_jobs[record.jobid] = RunningJob(rule, activity, outputs)
            case "job_finished":
                self._finished_count += 1
                self._remove_job(record.job_id)
            case "job_error":
                self._remove_job(record.jobid)
            case None if str(record.msg).startswith("Creating conda environment"):
                self._idle_activity = "Installing the conda environment, which is a download"

    def parse_progress_line(self, line: str) -> bool:
        """If `line` is a PROGRESS_LINE, update its job's completed fraction and return True."""
        if match := PROGRESS_LINE.fullmatch(line):
            for job_id, job in self.running_jobs.items():
                if match[1] in job.outputs:
                    self._job_fractions[job_id] = int(match[2]) / int(match[3])
        return bool(match)

    @property
    def fraction(self) -> float:
        """The completed fraction of the jobs, unweighted by their duration."""
        return (self._finished_count + sum(self._job_fractions.values())) / max(self.job_count, 1)

    @property
    def elapsed(self) -> str:
        """The time since the start, as `m:ss` or `h:mm:ss`."""
        minutes, seconds = divmod(int(time.monotonic() - self._start_time), 60)
        prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        return f"{prefix}:{seconds:02}"

    def format_status(self, activity: str = "") -> str:
        """Format the status line. `activity` defaults to the oldest job's, which changes least."""
        if not activity:
            activities = dict.fromkeys(job.activity for job in self.running_jobs.values())
            activity, *remaining = activities or [self._idle_activity]
            activity += f", and {len(remaining)} more" if remaining else ""
        return f"{int(100 * self.fraction):3}%  {self.elapsed}  {activity}"

    def _remove_job(self, job_id: int) -> None:
        self.running_jobs.pop(job_id, None)
        self._job_fractions.pop(job_id, None)


def describe_activity(rule: str, wildcards: Mapping[str, str]) -> str:
    """Return the user-facing description of a job of `rule`."""
    template = next((text for prefix, text in ACTIVITIES.items() if rule.startswith(prefix)), "")
    # The suffix after `~` names a normalised or augmented variant of a view, which is internal.
    names = defaultdict(str, {key: value.partition("~")[0] for key, value in wildcards.items()})
    return template.format_map(names) or f"Running {rule}"
