"""The kinds whose pods are made by Kubernetes' own Job controller: Job and JobSet.

`jobs` reads a batch Job's spec, and `base` is what the two adapters, `job` and `jobset`, do alike with one or
several of them. `roles` decides which containers and replicated jobs train, since no field says so.
`replicated` has JobSet's names and labels, which a TrainJob's pods have too.
"""
