"""The queue and the scheduling attempt: events in, actions out, with no I/O and no clock."""
