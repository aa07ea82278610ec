"""The pure core: `fold` turns events into state, and `owed` names the work that is due.

Nothing here reads a clock or does I/O, so replay calls nothing and gives the live run's state (G8).
"""
