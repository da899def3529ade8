"""Meters report, and know no framework.

`progress` and `gauges` listen to the loop's steps, and `settings` to its surveys; adapters give the latter
two their readers. `heartbeat` runs by the clock, and sends what `cgroup` reads of the container.
"""
