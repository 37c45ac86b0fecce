# Snakemake deletes a job's outputs before it runs, unless they are marked `update`.
rule publish:
    input:
        task=plan.make_task_input("publish")({}),
        finished=plan.list_staged_paths(),
    output:
        update(paths.REPORT),
        touch(paths.PUBLISHED),
    log:
        "results/logs/publish.log",
    # Its messages on edited files must reach the terminal.
    localrule: True
    conda:
        "../envs/affectflow.yaml"
    shell:
        format_command(inputs="finished")


# These publish one job's results, when they are requested by path.
for name, published in {
    "excluded": [paths.EXCLUDED],
    "scores": [paths.SCORES, paths.PREDICTIONS, paths.SPLIT],
    "features_csv": [paths.FEATURES_CSV],
    "tables": [directory(paths.TABLES)],
    "figures": [directory(paths.FIGURES)],
    "timelines": [directory(paths.TIMELINES)],
    "model": [directory(paths.MODEL), paths.LABELS, paths.LABEL_NEXT],
}.items():

    rule:
        name:
            f"publish_{name}"
        input:
            task=plan.make_task_input("publish")({}),
            finished=[get_staging_path(path) for path in published],
        output:
            [update(path) for path in published],
        log:
            paths.get_publishing_log(name, published[0]),
        priority: 2
        localrule: True
        conda:
            "../envs/affectflow.yaml"
        shell:
            format_command(inputs="finished")
