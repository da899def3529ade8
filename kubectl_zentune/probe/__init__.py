"""The probe, which Python loads in each trial to measure the program from inside.

It runs in other people's programs, so it is Python 3.8 with the standard library alone, and leaves them as
they were. The host shares the fence's `writes` and `stand_ins`, and imports two more modules:
`bundle` packs what one trial needs into a single
`sitecustomize.py`, which `minify` keeps small, and `protocol` says what comes back, as
lines in the container's log.

In a trial, `sitecustomize` unpacks the bundle and calls `boot`, which waits for the program to import a
module that is listed in `watched`. Only then is the rest loaded:

- `adapters` know one framework each. They tell `loop` of draws, backward passes and optimizer steps.
- `loop` knows no framework. It makes updates, samples and milestones of those, and calls its listeners.
- `meters` listen, and report through `channel`.
- `fence` holds back writes over the network. It also travels alone, in a trial with no meters.
- `actions` change the program where the trial's `orders` ask for it, and answer whether they did.

`hooks` wraps the program's functions, `errors` reports the probe's own faults, and `redaction` keeps secrets
out of the log. To grow the probe, add a module and name it in `watched`.
"""
