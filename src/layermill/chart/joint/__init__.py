"""Soundings and contours optimised together, by computed rewards or by the value network."""
