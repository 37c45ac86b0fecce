# The study of Kim and Kim (2018) on CREMA-D's votes, with each speaker left out in turn.
# Run: affectflow run --configfile examples/cremad.yaml
corpora:
  cremad:
    format: cremad
    path: data/crema-d
    votes: voice  # what raters heard; or face, or both
    views:
      audio: {extractor: compare}

experiments:
  table1:
    corpus: cremad
    protocol: soft_labels
    methods: paper  # their network and its baselines, after subtracting each speaker's mean
    seeds: 5
