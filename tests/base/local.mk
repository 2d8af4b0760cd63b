UNIT_TESTS += tests/base/base-test
SCRIPT_TESTS += tests/base/layers_test.py
