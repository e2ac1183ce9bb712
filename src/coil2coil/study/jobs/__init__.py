"""Jobs are the units of a run's work. Each is an immutable value that can be sent to any process and run there."""
