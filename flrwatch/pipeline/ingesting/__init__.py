"""From a source to the history, and from the history to batches."""
