"""As much of the shell as it takes to know what a script starts, without running it.

`syntax` turns a script into steps: commands, branches, loops and functions. `words` splits one command
into words and their quoted parts. `scope` holds the variables at one point of the script and expands words
with them, and `builtins` says how `export`, `cd` or `>` change it. A value that only a run could
tell is marked as computed, and never guessed.
"""
