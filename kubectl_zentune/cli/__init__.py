"""The verbs: each reads its options, calls one function and prints."""
