# The features of five open corpora, for benchmarks/borrowing.py. data/README.md has the corpora.
corpora:
  ravdess:
    format: ravdess
    path: data/ravdess
    views: &views
      audio: {extractor: compare}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/
  cremad: {format: cremad, path: data/crema-d, views: *views}
  nemo: {format: manifest, path: data/nemo/manifest.csv, views: *views}
  urdu: {format: manifest, path: data/urdu/manifest.csv, views: *views}
  emotale: {format: manifest, path: data/emotale/manifest.csv, views: *views}
