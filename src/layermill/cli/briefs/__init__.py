"""The few sentences that end a command: what was made, how far to trust it, and what to look at.

Each workflow's module has a function for each verb, which reads the summary as `--json` prints it.
"""
