# IEMOCAP's usual benchmark: four classes, leaving out each of the five sessions in turn.
# Turns on which the raters did not agree are unlabelled. They are never scored.
corpora:
  iemocap:
    format: iemocap
    path: data/IEMOCAP_full_release

experiments:
  four_class:
    corpus: iemocap
    protocol: train
    target: shipped_emotion
    classes: {angry: [anger], happy: [happiness, excited], neutral: [], sad: [sadness]}
    folds: 5  # a session's two actors are partners, so they share a fold
    prior: balanced
