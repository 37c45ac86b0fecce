"""Tasks: all that a job's result depends on, besides other jobs' results.

A task is stored in a file that is named by its content and is an input of the job. So any change
gives the job a new input, and Snakemake runs it again.
"""

from pydantic import BaseModel

from affectflow.config.corpora import AnyCorpus, VadSettings, WindowSettings
from affectflow.config.views import AnyView, SpeechView
from affectflow.core.types import Exclusion
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.features.base import Condition
from affectflow.workflow.config import AnyExperiment, Config

Listings = dict[str, dict[str, str]]
"""The path of each listing, by source and shard."""


class Task(BaseModel, defer_build=True):
    job: str = ""
    """The name of a module in jobs/."""
    code: str = ""
    """A digest of the code that the job runs."""
    versions: dict[str, str] = {}
    """The versions of the distributions that provide `libraries`."""
    libraries: list[str] = []
    """The third-party import names in that code."""
    modules: list[str] = []
    """What the fork server imports for the job."""
    state: str = ""
    """A digest of the user's files that the job reads."""


class CutsTask(Task):
    vad: VadSettings | None
    windows: WindowSettings | None = None
    remainder_vad: VadSettings | None = None
    """Under `segmentation: given`, finds the speech outside the annotated intervals."""


class CorpusTask(Task):
    corpus: AnyCorpus
    listings: Listings = {}
    """The listings that generating a synthetic corpus must write."""


class ExcludedTask(Task):
    sources: dict[str, str]
    """The source of each view."""
    non_utf8_paths: list[Exclusion]


class ViewTask(Task):
    view: AnyView | SpeechView
    condition: Condition = "recorded"
    name: str = ""


class ExperimentTask(Task):
    sources: ExperimentFiles
    experiment: AnyExperiment

    @property
    def synthetic(self) -> bool:
        return any(corpus.settings.synthetic for corpus in self.sources.corpora)


class SourceStatisticsTask(Task):
    source: CorpusFiles
    target: str | None
    target_type: str | None = None


class ReportTask(Task):
    config: Config
    omitted: list[str] = []
    """After a failure, each `corpora/<name>` and `experiments/<name>` that has no inputs."""
