"""Picks knobs for a job that names none.

What each framework offers is described in `frameworks/`. `offers` gathers a job's traits, asks its frameworks
for their offers, and puts first those that are known to gain the most. `fixes` adds those for the
baseline's findings, and `in_code` those that have no option. `picking` takes those that
are allowed and that the job can really be edited for, and says what it left out. It also chooses among
several programs. For `--cheapest`, `devices` offers fewer nodes or GPUs, and `resources` less cpu and
memory. All run twice: on the manifest alone, and again after the baseline.
"""
