"""The model file and the runtime that applies it."""
