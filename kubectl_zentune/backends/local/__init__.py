"""Runs trials as processes on this machine, with no container and no image.

`backend` gives each attempt a thread, which waits for its share of cores, GPUs and ports from `machine`.
`pods` turns each pod template into commands, with variables from `environment`, folders from `volumes`, and
the ConfigMaps and Secrets of the job's file from `config_objects`. `process` runs them side by side, each
under a `supervisor` that stands in for the container: it mounts the job's volumes read-only, and ends all
that the command started, even if the plugin is killed.
"""
