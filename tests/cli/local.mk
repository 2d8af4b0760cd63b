# These need no OpenCL driver, and also run under the sanitizers.
CLI_TESTS = tests/cli/pull_test.py
SCRIPT_TESTS += $(CLI_TESTS)
EXTRA_DIST += tests/cli/mock_hub.py
