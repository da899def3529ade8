"""PyTorch.

`data`, `steps` and `saving` tell the loop what happens, and `ranks` where this process stands in the job.
`device` reads tensors and memory without waiting for a GPU. `features` tells what presets ask about.
For the sampler, `phases` labels PyTorch's functions, `lines` learns the loop's own, and `stream` follows the
device's queue. `inputs` counts samples where no loader does.
"""
