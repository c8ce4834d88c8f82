"""One module for each file format that can hold a recording.

To add a format, write a module with a reader (see `reader.py`), and add its suffixes to
`READER_BY_SUFFIX` in `registry.py`.
"""
