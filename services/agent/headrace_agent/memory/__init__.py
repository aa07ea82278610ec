"""Reading, searching and distilling memory. What its events mean is in `headrace.notebook`."""
