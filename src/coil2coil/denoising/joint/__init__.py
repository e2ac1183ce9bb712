"""Joint denoising: across the volumes of a series, and with the phase of complex data.

`denoise_series` is the entry point. `real_volumes` runs the stages in order, and `complex_volumes` calls it on the
parts of complex data. docs/concepts/joint-denoising.md gives the mathematics. Throughout, σ is the standard
deviation of one real component of the noise, and "whitened" data have been divided by their noise level, so that
σ = 1.
"""
