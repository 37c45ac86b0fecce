# The whole study of Zhang et al. (2018) on RAVDESS, with its action units as the video.
# docs/semi-supervised.md has the results.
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
    test_speakers: [3, 6, 9, 12, 15, 18, 21, 24]
    methods: paper
