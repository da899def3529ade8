"""The Bayesian optimisation behind the `auto` sampler, in numpy alone.

`surrogate` predicts a point's loss and its expected improvement, with `bottlenecks`: a parametric model of
log time plus a Gaussian process over `kernels`. `feasibility` gives the probability that a point
runs at all, and `acquisition` maximises the product of the two. For a knob whose name has a known meaning,
both start from `priors`.

Each module's docstring has its equations. In them, x is a point's coordinates, y a loss (less is better), d_k
the distance along knob k, M the Matern 5/2 correlation, and phi and Phi the standard normal density and
distribution function. Capitals are the module's constants.
"""
