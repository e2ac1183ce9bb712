"""The Python interface, apart from `train` and the training pairs, which are in `training`."""
