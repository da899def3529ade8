"""One file for each verb, with its options and its help.

Every one is imported at start-up, so each imports the code that does its work only when it is called.
"""
