"""`auto`'s teacher, student and domain adaptation, and the graph-based baselines.

`auto`'s constants were set on the design corpora: RAVDESS, nEMO and most of CREMA-D.
"""
