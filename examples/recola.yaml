# Zhang et al. 2018 on RECOLA, and the usual task of traces. See docs/recola.md and docs/ratings.md.
# Run: affectflow run --configfile examples/recola.yaml
corpora:
  recola:
    format: recola
    path: data/recola          # holds the unpacked public modules, or one AVEC package
    lag: 0                     # as in the paper; ratings usually trail by 2 to 4 s
    views:
      audio: {extractor: compare}
      face: {extractor: mesh, frame_rate: 25}  # the paper's rate; `pyfeat` gives its action units
      # With the public modules, RECOLA's own descriptors need no extraction:
      # audio: {extractor: shipped, modality: audio}
      # face: {extractor: shipped, modality: video}
  recola_traces:
    format: recola
    path: data/recola
    segmentation: windows      # the experiment finds the raters' lag
    windows: {length: 4, step: 0.4}
    views:
      audio: {extractor: compare}
      face: {extractor: mesh, frame_rate: 25}

experiments:
  arousal:
    corpus: recola
    protocol: ssl
    target: arousal
    methods: paper
  arousal_votes:               # each of the six raters votes positive or negative
    corpus: recola
    protocol: soft_labels
    target: arousal
  arousal_trace:               # predict the rating at every moment
    corpus: recola_traces
    protocol: train
    target: arousal
  valence_trace:
    corpus: recola_traces
    protocol: train
    target: valence
