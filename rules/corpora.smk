for name, listings in plan.get_synthetic_listings().items():

    rule:
        name:
            f"generate_{name}".replace("-", "_").replace(".", "_")
        input:
            task=plan.make_task_input("generate")({"corpus": name}),
        output:
            listings,
        log:
            f"results/logs/corpora/{name}/generate.log",
        conda:
            "../envs/affectflow.yaml"
        resources:
            mem_mb=double_on_retry(1000),
            runtime=double_on_retry(10),
        shell:
            format_command()


rule cuts:
    input:
        task=plan.make_task_input("cuts"),
        listing=plan.get_audio_listing,
    output:
        cuts=paths.CUTS,
    log:
        "results/logs/corpora/{corpus}/cuts.{shard}.log",
    # A corpus that is mostly unusable should fail before extraction starts.
    priority: 2
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, listing=50),
        runtime=double_on_retry(30),
    shell:
        format_command(inputs="listing", outputs="cuts")


rule segments:
    input:
        task=plan.make_task_input("segments"),
        cuts=plan.list_cuts,
    output:
        segments=paths.SEGMENTS,
        metadata=paths.CORPUS_METADATA,
    log:
        "results/logs/corpora/{corpus}/segments.log",
    priority: 2
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, cuts=200),
        runtime=double_on_retry(10),
    shell:
        format_command(inputs="cuts", outputs="segments metadata")


rule excluded:
    input:
        task=plan.make_task_input("excluded"),
        corpus=paths.CORPUS_METADATA,
        views=plan.list_view_metadata,
    output:
        excluded=report(
            get_staging_path(paths.EXCLUDED),
            caption="captions/excluded.rst",
            category="Corpora",
            labels={"corpus": "{corpus}"},
        ),
    log:
        "results/logs/corpora/{corpus}/excluded.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, corpus=20, views=20),
        runtime=double_on_retry(5),
    shell:
        format_command(inputs="corpus views", outputs="excluded")
