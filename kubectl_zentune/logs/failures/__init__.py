"""Why a run failed, from its log and its exit.

Each module looks at more than the one before. `patterns` names the cause that one line shows, such as a lack
of GPU memory. `error_tracker` follows one log for the reader: it ranks the errors, and notes whether training
went on after them. `logs.diagnosis` adds a replica's exit status to what the reader found, and picks the root
cause among several replicas, since the death of one ends the others with connection errors.
"""
