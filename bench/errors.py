class BenchError(Exception):
    """A system failed or did the wrong work, so its figures would mean nothing."""


class NotInstalled(Exception):
    """A peer can't run on this machine. It is reported and skipped."""
