"""The Snakefile with which plain `snakemake` runs a study."""

import os
import shlex
from pathlib import Path

from affectflow import CONFIG
from affectflow.commands.init.config import HEADING
from affectflow.core.files import write_text

SNAKEFILE = Path("Snakefile")
# In Snakemake's search order. A new SNAKEFILE would shadow any of the others.
SNAKEFILE_CANDIDATES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")
IMPORT_STATEMENT = "from affectflow.workflow.study import include_workflow"


def write_snakefile(config: Path) -> str:
    """Write a Snakefile for `config` in the working directory, unless Snakemake would find one.

    Return a message that says how to run `config` with plain Snakemake.
    """
    if config.is_absolute():
        config = Path(os.path.relpath(config.parent.resolve()), config.name)
    call = f"include_workflow(workflow, default_config={config.as_posix()!r})"
    existing = next((Path(name) for name in SNAKEFILE_CANDIDATES if os.path.lexists(name)), None)
    if not existing:
        write_text(SNAKEFILE, f"{HEADING}{IMPORT_STATEMENT}\n\n{call}\n")
        return f"Wrote {SNAKEFILE}, so `snakemake --cores all` runs it too."

    text = existing.read_text("utf-8", errors="replace") if existing.is_file() else ""
    is_checkout = Path("workflow_scripts/affectflow").is_dir()
    if not (is_checkout or IMPORT_STATEMENT in text):
        return (
            f"{existing} is another workflow's, and was not changed. To include affectflow in it, "
            f"add:\n  {IMPORT_STATEMENT}\n  {call}"
        )
    is_default = config == CONFIG if is_checkout else call in text.splitlines()
    option = "" if is_default else f" --configfile {shlex.quote(str(config))}"
    return f"With the existing {existing}, `snakemake --cores all{option}` runs it too."
