# `auto` beside the paper's ELM on one split of CREMA-D: actors divisible by 4 are tested on.
# The results are in docs/soft-labels.md.
corpora:
  cremad:
    format: cremad
    path: data/crema-d
    votes: voice
    views:
      audio: {extractor: compare}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/

experiments:
  votes:
    corpus: cremad
    protocol: soft_labels
    test_speakers:
      [1004, 1008, 1012, 1016, 1020, 1024, 1028, 1032, 1036, 1040, 1044, 1048, 1052, 1056, 1060]
    seeds: 5
