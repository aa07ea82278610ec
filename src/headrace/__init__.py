"""What the services share: events, Kafka plumbing, settings, channels and the command line."""
