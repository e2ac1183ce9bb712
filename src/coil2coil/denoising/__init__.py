"""From a Series to Results: the denoiser, the model file and its runtime."""
