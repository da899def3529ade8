"""Adapters watch one framework each, and change nothing. `watched` says when each function is called.

`pytorch` tells the loop what happens. `transformers` and `lightning` add what their Trainers know, by way of
`trainers`, and `options` reads what the program has parsed.
"""
