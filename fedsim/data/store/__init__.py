"""Corpora as parsed once and kept: a SQLite file each, in the cache folder.

Begin with `stored`, which opens one. `cache` says where they lie, and `arrays` how a file holds the
examples. `labels`, `label_vectors` and `precision` decide what is stored, `derived` keeps what
is made from a corpus, and `linked` watches outside files.
"""
