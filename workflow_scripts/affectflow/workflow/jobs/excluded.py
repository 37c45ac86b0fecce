"""Write excluded.csv from the exclusions of a corpus and of its views."""

from pathlib import Path

import pandas as pd

from affectflow.core.types import Exclusion
from affectflow.media.file_types import escape_path
from affectflow.storage import read_job_metadata
from affectflow.tables.writing import write_csv
from affectflow.workflow.tasks import ExcludedTask


def run(task: ExcludedTask, corpus: Path, views: list[Path], excluded: Path) -> None:
    exclusions = list(task.non_utf8_paths)
    for item, source, reason in read_job_metadata(corpus).excluded:
        # A reader knows of sources, such as video, and not of the views that read them.
        affected = [view for view in task.sources if task.sources[view] == source]
        exclusions += [Exclusion(item, view, reason) for view in (affected if source else [""])]
    explained = {exclusion[:2] for exclusion in exclusions}
    for view, path in zip(task.sources, views, strict=True):
        for item, _, reason in read_job_metadata(path).excluded:
            if (item, view) not in explained:
                exclusions.append(Exclusion(item, view, reason))
    rows = [list(map(escape_path, exclusion)) for exclusion in sorted(exclusions)]
    write_csv(pd.DataFrame(rows, columns=Exclusion._fields), excluded)
