# An experiment's task has the paths of its corpora's tables, so commands do not repeat those inputs.
rule selection:
    input:
        **plan.make_table_inputs("segments cuts user_features models"),
        task=plan.make_task_input("selection"),
    output:
        shared=paths.SHARED_RECORDINGS,
    log:
        "results/logs/experiments/{experiment}/selection.log",
    priority: 2
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, cuts=200, user_features=4),
        runtime=double_on_retry(20),
    shell:
        format_command(outputs="shared", options="--experiment {wildcards.experiment}")


rule loans:
    input:
        **plan.make_table_inputs("segments cuts features recorded"),
        task=plan.make_task_input("loans"),
    output:
        loans=paths.SOURCE_STATISTICS,
    log:
        "results/logs/corpora/{corpus}/loans.{statistics}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(2000, features=7, cuts=100),
        runtime=double_on_retry(20),
    shell:
        format_command(outputs="loans")


rule seed:
    input:
        **plan.make_table_inputs("segments features shared statistics models"),
        task=plan.make_task_input("seed"),
    output:
        scores=paths.RUN_SCORES.replace("{run}", paths.SEEDS),
        predictions=paths.RUN_PREDICTIONS.replace("{run}", paths.SEEDS),
    log:
        "results/logs/experiments/{experiment}/seeds-{first}-{last}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(lambda w: plan.get_protocol(w).memory_mb, features=7, segments=100),
        runtime=double_on_retry(lambda w: plan.get_protocol(w).minutes_per_job),
        gpu=lambda w: int(plan.get_experiment(w).uses_gpu),
        device=plan.get_device,
    shell:
        format_command(
            outputs="scores predictions",
            options="--first {wildcards.first} --last {wildcards.last}",
        )


rule train:
    input:
        **plan.make_table_inputs(
            "segments features augmented corrupted speech recorded cuts shared statistics models"
        ),
        task=plan.make_task_input("train"),
    output:
        model=directory(get_staging_path(paths.MODEL)),
        labels=get_staging_path(paths.LABELS),
        label_next=get_staging_path(paths.LABEL_NEXT),
        scores=paths.RUN_SCORES.replace("{run}", paths.HELD_OUT),
        predictions=paths.RUN_PREDICTIONS.replace("{run}", paths.HELD_OUT),
    log:
        "results/logs/experiments/{experiment}/train.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(
            lambda w: plan.get_protocol(w).memory_mb, features=7, augmented=9, segments=100
        ),
        runtime=double_on_retry(lambda w: plan.get_protocol(w).minutes_per_job),
    shell:
        format_command(outputs="model labels label_next scores predictions")


rule comparison:
    input:
        **plan.make_table_inputs(
            "segments features augmented corrupted speech shared statistics models"
        ),
        task=plan.make_task_input("comparison"),
    output:
        scores=paths.RUN_SCORES,
        predictions=paths.RUN_PREDICTIONS,
    log:
        "results/logs/experiments/{experiment}/{run}.log",
    wildcard_constraints:
        run=f"{paths.BASELINES}|{paths.SINGLE_VIEW_PREFIX}[^/]+",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(
            lambda w: plan.get_protocol(w).memory_mb, features=7, augmented=9, segments=100
        ),
        runtime=double_on_retry(lambda w: 4 * plan.get_protocol(w).minutes_per_job),
    shell:
        format_command(outputs="scores predictions", options="--compared {wildcards.run}")


rule scores:
    input:
        **plan.make_table_inputs("segments features"),
        task=plan.make_task_input("scores"),
        runs=plan.make_run_input(paths.RUN_SCORES),
        run_predictions=plan.make_run_input(paths.RUN_PREDICTIONS),
    output:
        scores=get_staging_path(paths.SCORES),
        predictions=get_staging_path(paths.PREDICTIONS),
        split=get_staging_path(paths.SPLIT),
    log:
        "results/logs/experiments/{experiment}/scores.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, segments=100, runs=10, run_predictions=30),
        runtime=double_on_retry(5),
    shell:
        format_command(inputs="runs run_predictions", outputs="scores predictions split")
