"""The peers' side of the benchmark. It runs in their own environments, and imports nothing of Headrace."""
