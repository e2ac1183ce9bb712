"""Jobs: the units of a study's work, each a whole value that any process can carry out."""
