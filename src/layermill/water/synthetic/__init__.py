"""Made-up map chips with exact labels, on which the shipped network is trained.

A chip is drawn as a map is made: the ground is laid out, each ink is printed over the last,
and the paper is aged and scanned. Start at `chips.draw_chip`.
"""
