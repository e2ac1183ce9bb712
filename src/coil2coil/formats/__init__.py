"""Image formats, to a Series and back."""
