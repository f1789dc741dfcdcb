"""Which split each clip goes to, for a corpus, a dataset and a pipeline alike."""
