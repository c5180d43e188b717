"""Specs and the data they describe."""

from tfa_ext.utils.example_encoding import (
    get_batch_serializer,
    get_example_decoder,
    get_example_encoder,
    get_example_serializer,
)
from tfa_ext.utils.example_encoding_dataset import (
    TFRecordObserver,
    encode_spec_to_file,
    load_tfrecord_dataset,
    parse_encoded_spec_from_file,
)
from tfa_ext.utils.nests import rename_spec_with_nest_paths
from tfa_ext.utils.params import merge_to_parameters_from_dict, parameters_to_dict
from tfa_ext.utils.records.files import DamagedDataError
from tfa_ext.utils.records.salvaging import salvage
from tfa_ext.utils.records.splits import k_folds, train_test_split
from tfa_ext.utils.records.writer import RecordWriter
from tfa_ext.utils.simplex import simplex_spec
from tfa_ext.utils.spec_json import spec_from_json, spec_to_json

__all__ = [
    "DamagedDataError",
    "RecordWriter",
    "TFRecordObserver",
    "encode_spec_to_file",
    "get_batch_serializer",
    "get_example_decoder",
    "get_example_encoder",
    "get_example_serializer",
    "k_folds",
    "load_tfrecord_dataset",
    "merge_to_parameters_from_dict",
    "parameters_to_dict",
    "parse_encoded_spec_from_file",
    "rename_spec_with_nest_paths",
    "salvage",
    "simplex_spec",
    "spec_from_json",
    "spec_to_json",
    "train_test_split",
]
