"""Adapters watch one framework each, and change nothing. `watched` says when each function is called.

`pytorch` and `jax` tell the loop what happens. `transformers` and `lightning` add what their Trainers know,
by way of `trainers`, and `keras` what `fit` knows. `options` reads what the common parsers hold, and
`held_options` finds the options of any other.
"""
