"""From a corpus to a dataset: the plan, the workers, crash isolation and the commit."""
