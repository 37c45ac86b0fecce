"""`affectflow label`: an offline HTML page on which raters annotate clips."""
