"""The stored model: its file format, and prediction on new recordings."""
