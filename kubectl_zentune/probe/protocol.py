"""What the probe and the host agree on."""

CODE_NAME = "zentune-probe"  # in the file name of every frame of the probe's code
SAVE_AFTER = 5  # steps from an evaluation that was brought forward to such a save
