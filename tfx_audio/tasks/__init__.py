"""What a model learns: a file for each task, and the card that describes a model."""
