"""The paper's experiments and the bundled model's recipe. Run them from the repository's root with python -m."""
