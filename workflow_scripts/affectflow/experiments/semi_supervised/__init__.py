"""`protocol: ssl`: semi-supervised learning with a label budget, after Zhang et al. (2018)."""
