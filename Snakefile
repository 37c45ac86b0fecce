import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# Not `workflow.basedir`, which is the user's directory when this is imported as a module.
WORKFLOW_DIRECTORY = Path(str(workflow.current_basedir))

# A checkout runs its own code, whichever copy is installed.
sys.path.insert(0, str(WORKFLOW_DIRECTORY / "workflow_scripts"))

from affectflow.config.base import NAME_PATTERN
from affectflow.commands.run.summary import RUN_SUMMARY
from affectflow.commands.run.failures import hide_full_disk_tracebacks
from affectflow.workflow import paths
from affectflow.workflow.partial_results import publish_partial_results
from affectflow.workflow.paths import get_staging_path
from affectflow.workflow.plan import (
    Plan,
    double_on_retry,
    find_default_config,
    format_command,
    request_memory,
)

hide_full_disk_tracebacks()

if default_config := find_default_config(workflow, config, demo=WORKFLOW_DIRECTORY / "config.yaml"):

    configfile: default_config


plan = Plan(workflow, config)
RUN_SUMMARY.attach_workflow(workflow, plan.config)


onerror:
    RUN_SUMMARY.partial_summary = publish_partial_results(workflow, plan.config)


report: "rules/captions/workflow.rst"


wildcard_constraints:
    corpus=NAME_PATTERN,
    view=NAME_PATTERN + r"(~\w+)?",
    experiment=NAME_PATTERN,
    statistics="[0-9a-f]+",
    shard="s[01]*",
    first=r"\d+",
    last=r"\d+",


include: "rules/corpora.smk"
include: "rules/features.smk"
include: "rules/experiments.smk"
include: "rules/report.smk"
include: "rules/publish.smk"


rule all:
    default_target: True
    input:
        paths.REPORT,
        paths.PUBLISHED,
        plan.expand_views(paths.FEATURES),
        plan.list_requested_csvs(),
        plan.expand_corpora(paths.EXCLUDED),
