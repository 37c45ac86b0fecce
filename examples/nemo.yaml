# Which features work best on this corpus, and is the difference real? See docs/comparing.md.
# Run: affectflow run --configfile examples/nemo.yaml
corpora:
  nemo:
    format: manifest
    path: data/nemo/manifest.csv
    views:
      egemaps: {extractor: egemaps}
      compare: {extractor: compare_6373}
      whisper: {extractor: encoder}

experiments:
  features:
    corpus: nemo
    protocol: train
    folds: speakers  # leave each speaker out in turn
