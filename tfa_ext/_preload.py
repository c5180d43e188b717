"""Imported by the fork server, so that every worker starts with TensorFlow imported."""

from tfa_ext import _startup

_startup.import_quietly()
