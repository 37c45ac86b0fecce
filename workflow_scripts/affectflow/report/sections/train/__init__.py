"""The report on `protocol: train`. `summary` assembles the answers of the other modules."""
