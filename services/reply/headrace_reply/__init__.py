"""Delivers replies to chat platforms."""
