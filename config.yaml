# The demo, which `make run` and `affectflow run --demo` run. It generates miniature corpora and
# takes them from raw media to results/report.html. Only the face mesh's networks are downloaded.
# The corpora are SYNTHETIC: they show that the plumbing works, and nothing more. For real data,
# start from examples/ or `affectflow init`. docs/config.md lists every setting.
corpora:
  demo_recola:
    format: recola # long recordings, cut by voice activity detection
    synthetic: true # a real corpus has `path` instead
    views:
      audio: {extractor: compare}
      face: {extractor: mesh}
  demo_traces:
    format: recola # in overlapping windows; its raters react 1.2 s late, between two steps
    synthetic: true
    segmentation: windows
    windows: {length: 1.8, step: 0.8}
    views:
      audio: {extractor: compare}
  demo_iemocap:
    format: iemocap
    synthetic: true
    views:
      speech: {extractor: prosody}
      markers: {extractor: mocap}

experiments:
  few_labels: # does unlabelled data help? (Zhang et al. 2018, and `auto`)
    corpus: demo_recola
    protocol: ssl
    target: arousal
    methods: [supervised, auto, all_labels, multi_modality_model]
    labels_per_class: 4
    rounds: 3
    per_round: 10
    seeds: 2
  disagreement: # do the raters' votes teach more than their majority? (Kim and Kim 2018)
    corpus: demo_iemocap
    protocol: soft_labels
    seeds: 2
  my_model: # a model for `affectflow predict`, and a label for every segment
    corpus: demo_recola
    protocol: train
    target: arousal
    views: [audio]
  over_time: # arousal as a number at every moment, with an interval
    corpus: demo_traces
    protocol: train
    target: arousal
    robust: false
