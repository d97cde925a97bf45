"""Arguments in, tasks called, results out."""
