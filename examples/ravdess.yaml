# RAVDESS arousal from 20 labels a class: a plain classifier beside the loop of Zhang et al.
# data/README.md says where the corpus and the table of action units come from.
corpora:
  ravdess:
    format: ravdess
    path: data/ravdess
    views:
      audio: {extractor: compare}
      face: {extractor: table, path: data/ravdess-action-units.csv}

experiments:
  arousal:
    corpus: ravdess
    protocol: ssl
    target: arousal
    views: [audio, face]
    test_speakers: [3, 6, 9, 12, 15, 18, 21, 24]
    labels_per_class: 20
    seeds: 20
    normalise: none
    methods: [supervised, multi_modality_model]
