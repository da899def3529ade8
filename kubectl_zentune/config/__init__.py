"""What users say about a study, checked and turned into settings.

`schema` is the one description of `--config`, the job's annotation and a rule's `tuning_config`, and says how
one source lies over another. `rules` adds the rest of a rules file. `loading` reads a file or an annotation
into either, and turns a failed check into a message that names the line. `spaces` reads ranges and choices,
and `knobs` makes knobs of them, for the options as well as for the files. Nothing here looks at a cluster.
"""
