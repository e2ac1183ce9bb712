"""The servers' default settings. They stand apart so that the command line can show them without importing a server."""

BIND_ADDRESS = "127.0.0.1"
"""Only this machine can connect, unless the user names another address."""
SETTLE_SECONDS = 30
"""A series or a folder counts as complete once nothing of it has arrived for this long."""
STRENGTH = 1

DICOM_PORT = 11112
"""The port that is registered for DICOM and needs no privileges."""
AE_TITLE = "COIL2COIL"
IDLE_SECONDS = 300
"""The settling time of a series whose sender is still connected."""
LINGER_PER_SETTLE = 5
"""A denoised series stays in the spool for this many times the settling time, so that a late instance can join it."""
KEEP_FAILED_DAYS = 7
MAX_ASSOCIATIONS = 8
MAX_OBJECT_MIB = 1024
MAX_SPOOL_MIB = 20480
MAX_WAIT_MINUTES = 60
"""`serve status` reports a fault if an instance has waited for longer."""

MRD_PORT = 9002
"""The port that MRD clients use by convention."""
MAX_SESSION_MIB = 8192
