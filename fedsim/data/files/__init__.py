"""Folders, archives and compressed files, read within the limits.

A reader mostly needs `streams`, which opens a file and turns a failure into a message. `folders`
lists files, `archives` unpacks them, `image_files` opens images, and `number_text` tells a table
of numbers from prose.
"""
