"""Inference for the slope of a functional linear regression, against a tolerance."""
