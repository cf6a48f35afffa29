"""What the readers of CSV, Parquet and JSON Lines share: from cells to inputs, labels and clients.

A reader cuts its files into `chunks` of named Arrow columns and hands them to `rows.batches`,
which is the place to begin. There, `roles` decides what each column is for, and one class converts
the columns of each role: see `inputs`, `targets`, `images`, `clients` and `splits`.

What a cell means can depend on a later one, so those classes work in two passes. `add` takes each
chunk as it is read, `settle` decides once the whole table has been seen, and `take` then returns
rows. In between, the bulk of the data waits on disk, in a `spool`.

`cells` parses numbers, with the mark that `decimal_marks` finds, and `categories` decides which
spellings are one value. Only text tables need `dialect`, `headers`, `quotes` and `spaces`, which
find out how a file was saved. `image_paths` finds the image files that a table names.

Tables can be large, so this code works on whole columns or on their distinct values. Python loops
over rows only in a sample, for images, and to rewrite a table that is separated by spaces.
"""
