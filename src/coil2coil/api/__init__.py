"""The public Python functions `denoise`, `reconstruct` and `evaluate`, and `Scan`. Training has its own package."""
