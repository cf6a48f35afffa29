"""What every other folder builds on: errors, options, seeds, files and the loading of parts.

Begin with `options.py`, where a flag is declared, and `parts.py`, the one way to extend fedsim.
"""
