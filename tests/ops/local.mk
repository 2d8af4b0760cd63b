UNIT_TESTS += tests/ops/ops-test
tests_ops_ops_test_SOURCES = tests/ops/cases.c tests/ops/cpu.c tests/ops/harness.h \
	tests/ops/main.c tests/ops/opencl.c

SCRIPT_TESTS += tests/ops/devices_test.py
