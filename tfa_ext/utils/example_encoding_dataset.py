"""The names of stock's module of this name, so that changing the import is the whole migration."""

from tfa_ext.utils.records.loading import load_tfrecord_dataset
from tfa_ext.utils.records.spec_file import encode_spec_to_file, parse_encoded_spec_from_file
from tfa_ext.utils.records.writer import TFRecordObserver

__all__ = [
    "TFRecordObserver",
    "encode_spec_to_file",
    "load_tfrecord_dataset",
    "parse_encoded_spec_from_file",
]
