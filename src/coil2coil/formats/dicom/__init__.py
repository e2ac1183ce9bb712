"""Reading classic and Enhanced MR images, and writing them back as a derived series."""
