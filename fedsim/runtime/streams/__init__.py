"""Executes a compiled computation on threads, each of which works through a stream of clients."""
