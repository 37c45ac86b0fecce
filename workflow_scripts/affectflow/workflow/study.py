"""The entry point of the Snakefile that `affectflow init` writes in a study's directory.

Those files are never rewritten, so `include_workflow` must keep its module, name and parameters.
"""

from pathlib import Path
from typing import Any

from affectflow import WORKFLOW_DIRECTORY
from affectflow.errors import InputError
from affectflow.workflow.run_state import exit_on_input_error
from affectflow.workflow.yaml_files import check_config_file


def include_workflow(workflow: Any, default_config: str) -> None:
    """Add affectflow's rules, hooks and default target to Snakemake's `workflow`.

    `default_config` is loaded only if no other config was named, since Snakemake would merge them.
    """
    if workflow.is_main_process and not (workflow.overwrite_configfiles or workflow.configfiles):
        with exit_on_input_error():
            if not Path(default_config).is_file():
                raise InputError(
                    f"there is no config {default_config}. Name another with --configfile, or as "
                    "default_config in the Snakefile."
                )
            check_config_file(Path(default_config))
        workflow.configfile(default_config)
    # The `include:` directive drops the default target, and `module` drops the hooks.
    workflow.include(WORKFLOW_DIRECTORY / "Snakefile", overwrite_default_target=True)
