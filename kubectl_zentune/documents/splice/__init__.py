"""Changes the values in a user's file, and no other byte.

`splice` compares what the text says with what it should say, makes one edit, and parses again until the two
agree, so an edit that would read differently is never handed out. `scalars` rewords a string where it stands,
and picks the form of a new script. `collections` adds, removes and replaces the members of a list or a map.
New text comes from `style`, which has the dumper follow the file's quotes and indentation.
"""
