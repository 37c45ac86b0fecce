"""An experiment's prediction targets: `ClassTarget`, `VoteTarget` and `RatingTarget`.

A protocol calls the methods of `base.Target`, and never tests which of the three it has:

    train = target.hide_labels(target.sample_label_mask(count, seed))
    estimator = train.fit_estimator("auto", X, train_rows, view_sizes=view_sizes)
    test = target.select_rows(test_rows)
    predictions = test.format_predictions(test.predict(estimator, X[test_rows]))

`primary_metric` and `metrics` score such predictions in an `evaluation.run_table.RunTable`.
Planning imports this package, so its methods import metrics and estimators only when called.
"""
