"""The one image type: pixels, geometry, and what tells its volumes apart."""
