"""Keeps a study on disk, so that it outlives its process, its job and this release.

A study is a folder with a plain Optuna database, which optuna-dashboard can open. `store` keeps our `record`
of the study, and of each trial, in Optuna's user attributes, and `migrations` reads those of earlier
releases. `folders` says where things lie, and `locks` lets one process at a time write.
"""
