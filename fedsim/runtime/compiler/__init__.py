"""Turns a TFF computation into a plan for the lanes. It runs nothing."""
