"""Comparing two dates: aligning them, weighing the evidence, and naming each change."""
