"""Configuration, planning and state from which the Snakefile builds its jobs."""
