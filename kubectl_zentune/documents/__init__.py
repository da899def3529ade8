"""YAML and JSON, read as kubectl reads them and written so that it reads them back the same.

`syntax` adjusts ruamel.yaml's parser to kubectl's, and `nodes` turns its events, or a JSON text, into a tree
whose nodes know their place. `values` gives those nodes kubectl's meaning, and `read` is the way in: bytes
to plain data, within limits, with errors that name the line. `write` dumps data with ruamel.yaml's round-trip
dumper, and `diff` compares two dumped specs. No dumper keeps every byte of a file, so the user's own is
changed at its nodes' places, by `splice/`. `config_file` does both for a program's own YAML, JSON or TOML.
`python_source` edits a script in the same way. No other package imports a YAML library.
"""
