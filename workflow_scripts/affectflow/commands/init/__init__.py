"""`affectflow init`: infers a first config from a corpus, a manifest or a directory."""
