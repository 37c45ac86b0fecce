"""Copy finished results from results/work to results/."""

from pathlib import Path

from affectflow.workflow.publishing import publish_results


def run(finished: list[Path]) -> None:
    publish_results(finished)
