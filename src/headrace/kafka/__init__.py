"""Kafka plumbing on plain aiokafka."""
