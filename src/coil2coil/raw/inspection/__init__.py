"""What `inspect` tells and draws of a raw scan."""
