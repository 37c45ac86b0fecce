"""One reader for each corpus format, which maps the distributed files to recordings and labels."""
