"""Specs and the data they describe."""

from tfa_ext.utils.spec_json import spec_from_json, spec_to_json

__all__ = ["spec_from_json", "spec_to_json"]
