"""Makes a pod template safe to run beside the job that it was copied from.

`isolate` applies the edits, and collects what the plan says about them. `volumes` makes persistent volumes
read-only and adds empty folders, to which `outputs/` sends what the program writes. `rendezvous` points
the pods at each other, `pod_labels` keeps the source's Services from selecting them, and `trackers` turns
off experiment tracking and uploads. This is the last step in building a trial, so that no knob or hook can
undo it. It sees only pod templates, and so serves every job kind.
"""
