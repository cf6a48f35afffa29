"""The models that runs have published: loading, exporting, validating, matching and rating.

`training/outputs/registry.py` turns a name such as "run:3" into a `Generation`. Begin with
`loading.py`, which finds that generation's corpus. `training/prediction` builds its model. The rest
serves one command each:

- `fedsim predict` is `predicting`.
- `fedsim models export` is `exporting`.
- `fedsim validate` is `validating`, which scores clients with `scoring`.
- `fedsim match` is `playing`. A match (`matches`) is played on examples that neither model trained
  on (`holdouts`), in this process (`match_runner`) or as Jobs (`on_kubernetes`), and is recorded in
  `ratings_db`. `tournament` chooses which pairs play.
- `fedsim ratings` is `standings`, which shows what `ratings` fits to the recorded matches.
"""
