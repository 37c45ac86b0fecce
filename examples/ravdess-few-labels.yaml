# What unlabelled clips add to a few labels of RAVDESS's eight emotions, with the default methods.
corpora:
  ravdess:
    format: ravdess
    path: data/ravdess
    views:
      audio: {extractor: compare}
      face: {extractor: table, path: data/ravdess-action-units.csv}

experiments:
  emotion:
    corpus: ravdess
    protocol: ssl
    test_speakers: [3, 6, 9, 12, 15, 18, 21, 24]
    labels_per_class: [1, 2, 5, 10, 20]
    each_view: false
