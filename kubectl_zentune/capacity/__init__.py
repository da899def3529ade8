"""Works out whether a job's pods fit in a cluster. It makes no request: callers feed it objects.

`demand` says what a job needs, in the units of `amounts`. `ledger` holds the nodes, pods and quotas as they
change, and reservations for trials whose pods do not exist yet. From it comes a `free` snapshot, which
answers whether a demand fits and if not, why. It checks `quotas`, and has `packing` find a node for each pod
among those that `selectors` allow. `nodes` stores the nodes as columns, so that a question about thousands of
them is one array operation.
"""
