# Six tasks with few labels, on which `auto` is judged.
# The results are in docs/auto.md.
corpora:
  ravdess:
    format: ravdess
    path: data/ravdess
    views:
      audio: {extractor: compare}
      face: {extractor: table, path: data/ravdess-action-units.csv}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/
  cremad:
    format: cremad
    path: data/crema-d
    views:
      audio: {extractor: compare}
      speech: {extractor: encoder, approximate: false} # as for the figures in docs/

experiments:
  ravdess_emotions: &ravdess
    corpus: ravdess
    protocol: ssl
    target: emotion
    views: [audio, face]
    test_speakers: [3, 6, 9, 12, 15, 18, 21, 24]
    labels_per_class: 5
    each_view: false
  ravdess_emotions_encoder:
    <<: *ravdess
    views: [audio, face, speech]
  ravdess_arousal:
    <<: *ravdess
    target: arousal
    labels_per_class: 20
  ravdess_arousal_encoder:
    <<: *ravdess
    target: arousal
    views: [audio, face, speech]
    labels_per_class: 20
  cremad_acted: &cremad
    corpus: cremad
    protocol: ssl
    target: emotion
    test_speakers:
      [1004, 1008, 1012, 1016, 1020, 1024, 1028, 1032, 1036, 1040, 1044, 1048, 1052, 1056, 1060]
    labels_per_class: 20
    each_view: false
  cremad_perceived:
    <<: *cremad
    target: perceived
    pool: labelled_only
