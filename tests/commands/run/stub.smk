# A stub of the workflow, whose jobs run job.sh and do no other work.
import sys

from affectflow.commands.run.summary import RUN_SUMMARY
from affectflow.workflow import paths
from affectflow.workflow.config import load_config
from affectflow.workflow.scheduler import configure_snakemake

configure_snakemake(workflow)
RUN_SUMMARY.attach_workflow(workflow, load_config(config))
print("data/notes.txt: is not read.", file=sys.stderr)


rule publish:
    input:
        expand(paths.SUMMARY, experiment=config["experiments"]),
    output:
        paths.REPORT,
    shell:
        "echo 'results/labels.csv may hold your edits.'; touch {output}"


rule summary:
    output:
        paths.SUMMARY,
    log:
        "results/logs/{experiment}.log",
    shell:
        "cp summary.json {output}; exec bash job.sh {wildcards.experiment} {log}"
