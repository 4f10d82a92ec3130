"""Experiments, and the chains of content-addressed stages that Make runs."""
