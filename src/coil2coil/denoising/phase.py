"""The former home of `joint.phase.linear_phase`."""

from coil2coil.denoising.joint.phase import linear_phase as ramp

__all__ = ["ramp"]
