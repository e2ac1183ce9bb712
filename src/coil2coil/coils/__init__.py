"""The physics of receive coils, as pure NumPy functions.

In each voxel the coil images are y = s·x + n: the object x, seen through the sensitivities s ("maps"), plus complex
Gaussian noise n with the channel covariance Ψ = E[n nᴴ]. The optimal combination of the coils is written x̂. The
directions in channel space that are orthogonal to the whitened sensitivities are the "null space", which holds noise
alone unless signal "leaks" into it.

Arrays have the coils on their first axis, as in (n_coils, rows, cols). Rows are phase encodes, and columns run along
the readout. A variance is that of the complex value, E|n|², which is twice that of one real component.

A number that is called empirical has no derivation. It was set by trial on simulated phantoms and on the public raw
scans that the tests and the benchmarks use.
"""
