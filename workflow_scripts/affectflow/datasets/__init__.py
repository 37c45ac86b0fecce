"""Selection and joining of the corpora of an experiment, and the checks against leakage."""
