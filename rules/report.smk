rule summary:
    input:
        **plan.make_table_inputs("statistics models segments features"),
        task=plan.make_task_input("summary"),
        scores=get_staging_path(paths.SCORES),
        predictions=plan.make_run_input(paths.RUN_PREDICTIONS),
    output:
        tables=report(
            directory(get_staging_path(paths.TABLES)),
            patterns=["{name}.csv"],
            caption="captions/table.rst",
            category="{experiment}",
            labels={"table": "{name}"},
        ),
        summary=paths.SUMMARY,
        figures=report(
            directory(get_staging_path(paths.FIGURES)),
            patterns=["{name}.png"],
            caption="captions/figure.rst",
            category="{experiment}",
            labels={"figure": "{name}"},
        ),
        drawings=paths.DRAWINGS,
    log:
        "results/logs/experiments/{experiment}/summary.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(2000, segments=100, predictions=15),
        runtime=double_on_retry(10),
    shell:
        format_command(inputs="scores predictions", outputs="tables summary figures drawings")


rule timelines:
    input:
        **plan.make_table_inputs("segments listings"),
        task=plan.make_task_input("timelines"),
        model=get_staging_path(paths.MODEL),
        labels=get_staging_path(paths.LABELS),
    output:
        timelines=directory(get_staging_path(paths.TIMELINES)),
        drawings=paths.TIMELINE_DRAWINGS,
    log:
        "results/logs/experiments/{experiment}/timelines.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(2000, labels=30, segments=100),
        runtime=double_on_retry(20),
    shell:
        format_command(inputs="model labels listings", outputs="timelines drawings")


rule report:
    input:
        task=plan.make_task_input("report"),
        segments=plan.expand_corpora(paths.SEGMENTS),
        corpora=plan.expand_corpora(paths.CORPUS_METADATA),
        excluded=plan.expand_corpora(get_staging_path(paths.EXCLUDED)),
        views=plan.expand_views(paths.VIEW_METADATA),
        summaries=plan.expand_experiments(paths.SUMMARY),
        drawings=plan.expand_experiments(paths.DRAWINGS),
        timelines=plan.expand_experiments(paths.TIMELINE_DRAWINGS, "train"),
    output:
        page=report(get_staging_path(paths.REPORT), caption="captions/page.rst", category="Summary"),
        copies=plan.expand_corpora(get_staging_path(paths.CORPUS_REPORT)),
        tables=directory(plan.expand_corpora(get_staging_path(paths.CORPUS_TABLES))),
    log:
        "results/logs/report.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, segments=100, excluded=20, drawings=10),
        runtime=double_on_retry(5),
    shell:
        format_command(
            inputs="segments corpora excluded views summaries drawings timelines",
            outputs="tables",
            options="--pages {output.page:q} {output.copies:q}",
        )
