"""Face views of a video: the `mesh` and `pyfeat` extractors, and their shared code."""
