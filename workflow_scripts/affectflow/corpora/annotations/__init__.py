"""Annotations that are stored apart from the corpus: tier files, long tables and traces."""
