"""TFRecord files of examples. `docs/records.md` gives the format."""
