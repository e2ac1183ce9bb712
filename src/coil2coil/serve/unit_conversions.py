"""The units in which the servers' settings are given."""

BYTES_PER_MIB = 2**20
SECONDS_PER_DAY = 86_400
