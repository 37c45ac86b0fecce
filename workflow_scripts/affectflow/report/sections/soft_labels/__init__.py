"""The report of `protocol: soft_labels`: one module a question, composed in `summary`."""
