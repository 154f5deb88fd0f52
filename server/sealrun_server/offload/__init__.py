"""Work whose cost a caller chooses runs in a process that can be stopped, and takes turns with other callers'."""
