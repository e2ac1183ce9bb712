"""The one simulator: objects, coil arrays, noise, and what scanners do to an image before they export it."""
