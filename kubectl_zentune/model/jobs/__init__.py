"""A job as plain data, for the layers that must not know its kind.

`pods` has the types and our labels, and `manifests` reads and changes mappings in which any key may be
missing. `program` is what a manifest shows of its training program, and `trial` who a trial is and what it is
kept from.
"""
