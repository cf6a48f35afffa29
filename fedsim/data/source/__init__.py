"""Source code as a corpus, in which each repository is a client.

Begin with `collecting`, which the reader of source code calls. The steps are:

1. `repositories` finds the repositories in a folder, and `origins` says where each came from.
2. `includes` inlines the headers that a file includes.
3. `preparing` turns the file into examples, or rejects it (`outcomes`). As the options in `config`
   ask, it uses `formatting`, `kernels`, `renaming`, `checkers` and `features`.
4. `records` stores what became of each file, which also spares the next build the work.

Those steps rest on `languages` (plain facts), `tokens` (a lexer), `syntax` (a parser) and
`programs` (other programs, run within limits). `fetching` and `github_api` download repositories
beforehand, and `export` writes a corpus out afterwards.
"""
