"""Runs fedsim's commands as Kubernetes Jobs, which leave their results on a shared volume.

`template` turns `job.yaml`, or the user's own template, and a command into a Job's manifest.
`cluster` submits manifests and waits for their results. `config` has the options, and is kept
apart so that reading the flags imports neither of the two.
"""
