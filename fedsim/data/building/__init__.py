"""From --data to a stored corpus.

Begin with `finding`, which reuses a stored corpus if its files have not changed. Otherwise
`builder` asks `detection` for a reader and its files, and `writer` stores what the reader yields.
`from_memory` does the same for a DataFrame, arrays or other objects from Python.
"""
