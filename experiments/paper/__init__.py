"""The experiments of Park et al., arXiv 2208.07552.

`reproduce` is the command, and docs/concepts/paper.md has the results.
"""
