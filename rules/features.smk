rule weights:
    input:
        task=plan.make_task_input("weights"),
    output:
        weights=paths.WEIGHTS,
    log:
        "results/logs/corpora/{corpus}/{view}/weights.log",
    priority: 3
    # Compute nodes may be offline. It runs first and alone, so that missing weights show at once.
    # It computes on one thread, which lets the fork server run it.
    localrule: True
    conda:
        "../envs/affectflow.yaml"
    threads: workflow.resource_settings.cores or 1
    shell:
        format_command(outputs="weights", prefix="export OMP_NUM_THREADS=1;")


rule audio_features:
    input:
        task=plan.make_task_input("audio_features"),
        listing=plan.get_audio_listing,
        cuts=paths.CUTS,
        weights=plan.list_weights,
        recorded=plan.list_recorded_shard,
    output:
        features=paths.AUDIO_FEATURES,
    log:
        "results/logs/corpora/{corpus}/{view}/audio_features.{shard}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(lambda w: plan.get_extractor(w).memory_mb, cuts=500),
        runtime=double_on_retry(lambda w: plan.get_extractor(w).minutes_per_shard),
        gpu=lambda w: int(plan.get_view(w).uses_gpu),
        device=plan.get_device,
    shell:
        format_command(inputs="listing cuts weights recorded", outputs="features")


rule probe_features:
    input:
        task=plan.make_task_input("probe_features"),
        listings=plan.list_audio_listings,
        cuts=plan.list_cuts,
        weights=plan.list_weights,
    output:
        features=paths.PROBE_FEATURES,
    log:
        "results/logs/corpora/{corpus}/{view}/probe_features.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(lambda w: plan.get_extractor(w).memory_mb, cuts=20),
        runtime=double_on_retry(lambda w: plan.get_extractor(w).minutes_per_shard),
        gpu=lambda w: int(plan.get_view(w).uses_gpu),
        device=plan.get_device,
    shell:
        format_command(inputs="listings cuts weights", outputs="features")


rule video_frames_part:
    input:
        task=plan.make_task_input("video_part"),
        listing=lambda w: plan.get_video_jobs(w).listings[w.part],
        weights=plan.list_weights,
    output:
        part=paths.VIDEO_PART,
    log:
        "results/logs/corpora/{corpus}/{view}/video_part.{part}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=double_on_retry(lambda w: plan.get_extractor(w).memory_mb),
        runtime=double_on_retry(plan.get_video_minutes),
        gpu=lambda w: int(plan.get_view(w).uses_gpu),
        device=plan.get_device,
    shell:
        format_command(inputs="listing weights", outputs="part")


rule video_frames:
    input:
        task=plan.make_task_input("video_frames"),
        listing=plan.get_source_listing,
        weights=plan.list_weights,
        parts=plan.list_video_parts,
    output:
        frames=paths.VIDEO_FRAMES,
    log:
        "results/logs/corpora/{corpus}/{view}/video_frames.{shard}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(lambda w: plan.get_extractor(w).memory_mb, parts=4),
        runtime=double_on_retry(plan.get_video_minutes),
        gpu=lambda w: int(plan.get_view(w).uses_gpu),
        device=plan.get_device,
    shell:
        format_command(inputs="listing weights parts", outputs="frames")


rule frame_features:
    input:
        task=plan.make_task_input("frame_features"),
        cuts=paths.CUTS,
        sources=plan.list_frame_sources,
    output:
        features=paths.FRAME_FEATURES,
    log:
        "results/logs/corpora/{corpus}/{view}/frame_features.{shard}.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1000, sources=4, cuts=500),
        runtime=double_on_retry(10),
    shell:
        format_command(inputs="cuts sources", outputs="features")


rule table_features:
    input:
        task=plan.make_task_input("table_features"),
        cuts=plan.list_cuts,
        listings=plan.list_table_listings,
    output:
        features=paths.TABLE_FEATURES,
    log:
        "results/logs/corpora/{corpus}/{view}/table_features.log",
    priority: 1
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(lambda w: 2000 + 10 * plan.estimate_table_mb(w), cuts=500),
        runtime=double_on_retry(20),
    shell:
        format_command(inputs="cuts listings", outputs="features")


# A view's table is a result. Those that are prepared for `protocol: train` are intermediate.
for name, table, views in [
    ("features", paths.FEATURES, NAME_PATTERN),
    ("prepared_features", paths.PREPARED_FEATURES, NAME_PATTERN + r"~\w+"),
]:

    rule:
        name:
            name
        input:
            task=plan.make_task_input("features"),
            parts=plan.list_feature_parts,
        output:
            features=table,
            metadata=paths.VIEW_METADATA,
        log:
            "results/logs/corpora/{corpus}/{view}/features.log",
        wildcard_constraints:
            view=views,
        conda:
            "../envs/affectflow.yaml"
        resources:
            mem_mb=request_memory(1000, parts=4),
            runtime=double_on_retry(10),
        shell:
            format_command(inputs="parts", outputs="features metadata")


rule features_csv:
    input:
        task=plan.make_task_input("features_csv"),
        segments=paths.SEGMENTS,
        features=paths.FEATURES,
    output:
        csv=get_staging_path(paths.FEATURES_CSV),
    log:
        "results/logs/corpora/{corpus}/{view}/features_csv.log",
    conda:
        "../envs/affectflow.yaml"
    resources:
        mem_mb=request_memory(1500, segments=100),
        runtime=double_on_retry(20),
    shell:
        format_command(inputs="segments features", outputs="csv")
