"""Stands for a rule that only documentation tools need."""

def bzl_library(**_kwargs):
    pass
