"""`affectflow run`, and the terminal output of a run: progress, warnings, results and errors."""
