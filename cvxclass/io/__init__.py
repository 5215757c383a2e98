"""Files: data sets as people save them, and stored results."""
