# EmoTale's ratings, with three corpora to borrow from. The results are in docs/ratings.md.
corpora:
  emotale:
    format: manifest
    path: data/emotale/manifest.csv
    annotations: data/emotale/ratings.csv
    views: &views
      audio: {extractor: compare}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/
  ravdess: {format: ravdess, path: data/ravdess, views: *views}
  cremad: {format: cremad, path: data/crema-d, views: *views}
  nemo: {format: manifest, path: data/nemo/manifest.csv, views: *views}

experiments:
  arousal: &experiment
    corpus: emotale
    protocol: train
    target: arousal
    borrow_from: [ravdess, cremad, nemo]
    robust: false
    folds: 15
  valence: {<<: *experiment, target: valence}
  dominance: {<<: *experiment, target: dominance}
