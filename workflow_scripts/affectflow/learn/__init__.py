"""Estimators on arrays. As in scikit-learn, the label -1 marks an unlabelled sample."""
