"""Differential privacy for shared figures: noise that the parties draw together and neither knows.

`accounting` turns ε into a scale, `gaussian` draws the samples, and `release.Noise` is what a job uses.
docs/noise.md says what is guaranteed.
"""
