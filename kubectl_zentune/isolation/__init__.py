"""Makes a pod template safe to run beside the job that it was copied from.

`isolate` applies the edits, and collects what the plan says about them. `volumes` makes persistent volumes
read-only, and copies a folder in which a write could not be caught. `outputs/` sends the named outputs to
empty folders, and `sharing` goes through all else that two pods can share. `rendezvous` points the pods at
each other, `pod_labels` keeps the source's Services from selecting them, and `pod_groups` and `priority`
settle their place in a queue. The probe's fence holds back writes over the network, and `network` turns off
or refuses what it does not reach. This is the last step in building a trial, so that no knob or hook can
undo it. It sees only pod templates, and so serves every job kind.
"""
