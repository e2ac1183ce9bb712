"""Networks, objectives and the training loop. The only package that imports PyTorch."""
