"""Components of learn/regression.py. Its constants were set on EmoTale's design speakers."""
