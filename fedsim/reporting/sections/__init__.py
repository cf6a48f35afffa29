"""The sections of a report, a module each, with `parts.py` for what they share.

A module's `section` function takes the `Analysis` and returns a `Section`, or None if the runs
give no ground for one. `reporting/document.py` lists the sections in the page's order.
"""
