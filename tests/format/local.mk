UNIT_TESTS += tests/format/gguf-test
SCRIPT_TESTS += tests/format/bad_files.py
