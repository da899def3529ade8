"""The fence holds back what would change something outside the trial, and lets the program go on.

`streams` sits below all of Python's HTTP clients, on their sockets and TLS streams, and gives
a held request the success that `replies` makes up. `native` and `programs` close the ways around it: clients
in other languages, at their Python entry points, and the tools that a job starts. All three ask `gate`, which
knows where a write may go, and reports the rest. What a write is stands in `writes`, beside this package.

Unlike the meters, it fails closed: a write about which it cannot decide does not leave.
"""
