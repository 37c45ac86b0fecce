"""Self-training and co-training after Zhang et al. (2018), with their models and baselines."""
