# Kim and Kim 2018 on IEMOCAP. docs/iemocap.md describes the reader and its settings.
# Run: affectflow run --configfile examples/iemocap.yaml
corpora:
  iemocap:
    format: iemocap
    path: data/IEMOCAP_full_release
    views:
      speech: {extractor: prosody}
      face: {extractor: mocap}   # only for the turns of the actor who wore the markers

experiments:
  soft_labels:
    corpus: iemocap
    protocol: soft_labels
    methods: paper
  four_class:                    # the usual task, with few labels and both actors' turns
    corpus: iemocap
    protocol: ssl
    target: four_class
    views: [speech]
    test_speakers: [Ses05F, Ses05M]
    methods: [supervised, auto, all_labels]
