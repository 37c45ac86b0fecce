"""Feature extractors, one module or package each, and the functionals that they share."""
