# Both studies on EmoTale's ratings. The results are in docs/ratings.md.
corpora:
  emotale:
    format: manifest
    path: data/emotale/manifest.csv
    annotations: data/emotale/ratings.csv
    views: &views
      audio: {extractor: compare}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/
  nemo: {format: manifest, path: data/nemo/manifest.csv, views: *views}

experiments:
  few_arousal: &few
    corpus: emotale
    protocol: ssl
    target: arousal
    borrow_from: [nemo]
    labels_per_class: [10, 30]
    seeds: 10
    each_view: false
  few_valence: {<<: *few, target: valence}
  few_dominance: {<<: *few, target: dominance}
  raters_arousal: &raters
    corpus: emotale
    protocol: soft_labels
    target: arousal
    borrow_from: [nemo]
    folds: 5
    seeds: 1
    each_view: false
  raters_valence: {<<: *raters, target: valence}
  raters_dominance: {<<: *raters, target: dominance}
