"""What ingest and other workers ask the owner of a partition. `server.py` lists the questions."""
