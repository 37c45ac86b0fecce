# Three uses of other corpora. docs/borrowing.md explains them, and data/README.md has the corpora.
corpora:
  ravdess:
    format: ravdess
    path: data/ravdess
    views: &views
      audio: {extractor: compare}
      speech: {extractor: encoder}
  cremad: {format: cremad, path: data/crema-d, views: *views}
  emotale: {format: manifest, path: data/emotale/manifest.csv, views: *views}

experiments:
  english:  # learn from two corpora, and test on a third in Danish
    corpus: [ravdess, cremad]
    protocol: train
    target: emotion
    classes: [angry, happy, neutral, sad]
    test_on: [emotale]
  few_labels:  # does borrowing from those two help a study with few labels?
    corpus: emotale
    protocol: ssl
    labels_per_class: [1, 5, 20]
    borrow_from: [ravdess, cremad]
