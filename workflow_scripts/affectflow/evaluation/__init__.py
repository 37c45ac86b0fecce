"""Scores of held-out predictions, their intervals over speakers, and verdicts on differences.

- `metrics` defines each `Metric` as per-item terms and a function of their sums, so that one
  definition serves a fold, a speaker, all speakers and each bootstrap resample.
- `run_table.RunTable` indexes an experiment's predictions by run. It estimates scores, tests them
  against chance (`chance`) and compares runs.
- `comparison.Comparison` holds the one verdict rule.
- `formulas`, `agreement` and `intervals` are the underlying functions of plain arrays.

A table of predictions has a row for each run, seed and segment. Its columns are `segment`, the
fields of the run's key, optionally `seed` and `fold`, and those that its metrics read.
"""
