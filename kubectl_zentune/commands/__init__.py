"""Commands and YAML text, read and changed with no other byte touched."""
