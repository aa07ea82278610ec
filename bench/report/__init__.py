"""A run's figures as JSON, a Markdown table and a chart."""
