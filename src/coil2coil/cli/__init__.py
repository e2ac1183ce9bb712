"""The commands. Each file parses, calls the library and prints; slow imports stay inside the functions."""
