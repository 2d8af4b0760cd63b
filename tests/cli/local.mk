# These need no OpenCL driver, and also run under the sanitizers.
CLI_TESTS = tests/cli/usage_test.py tests/cli/run_test.py tests/cli/chat_test.py \
	tests/cli/measure_test.py tests/cli/pull_test.py
SCRIPT_TESTS += $(CLI_TESTS)
EXTRA_DIST += tests/cli/mock_hub.py tests/cli/tiny_case.py
