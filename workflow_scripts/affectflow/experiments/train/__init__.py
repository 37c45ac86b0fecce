"""`protocol: train`: fit a model to store, and cross-validate it over speakers."""
