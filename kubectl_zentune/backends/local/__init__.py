"""Runs trials as processes on this machine, with no container and no image.

`backend` gives each attempt to `trial`, which waits for its share of cores, GPUs and ports from `machine`.
`pods` turns each pod template into commands, with variables from `environment`, folders from `volumes`, and
the ConfigMaps and Secrets of the job's file from `config_objects`. `group` runs them side by side. Each
command runs under a `supervisor` process, which stands in for the container and ends all that the command
started, even if the plugin is killed. `process` is the plugin's end of it.
"""
