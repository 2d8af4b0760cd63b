# These need no OpenCL driver, and also run under the sanitizers.
CLI_TESTS = tests/cli/usage_test.py tests/cli/run_test.py tests/cli/chat_test.py \
	tests/cli/measure_test.py tests/cli/pull_test.py tests/cli/stores_test.py tests/cli/ollama_test.py
SCRIPT_TESTS += $(CLI_TESTS)
SCRIPT_TESTS += tests/cli/install_test.py tests/cli/bootstrap_test.py tests/cli/ordinary_test.py
SCRIPT_TESTS += tests/cli/reading_test.py tests/cli/writing_test.py
MODEL_TESTS += tests/cli/demo_test.py

UNIT_TESTS += tests/cli/api-test
tests_cli_api_test_LDADD = libclinfer.la $(CMOCKA_LIBS)
EXTRA_tests_cli_api_test_DEPENDENCIES = tests/model/tiny.gguf

EXTRA_DIST += tests/cli/command_case.py tests/cli/stores.py tests/cli/mock_hub.py tests/cli/tiny_case.py
