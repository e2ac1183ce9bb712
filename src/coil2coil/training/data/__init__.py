"""The training data: the cache of prepared scans, the split into training and held-out data, and the batches."""
