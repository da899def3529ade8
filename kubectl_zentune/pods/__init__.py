"""What holds for any pod template, whichever kind of job it belongs to.

`validation` refuses a wrong shape or value and names the field, so that later steps can rely on the shape.
`references` lists the ConfigMaps, Secrets, claims and service account that a pod names. `config_maps` works
out the variables and files that a container gets from them, and keeps a job's edits to those files, which
`carried_files` sends along with a trial. `edits` adds annotations, volumes and variables to a training pod.
"""
