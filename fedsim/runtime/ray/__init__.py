"""Spreads the clients of one run over a Ray cluster."""
