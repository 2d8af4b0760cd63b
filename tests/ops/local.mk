UNIT_TESTS += tests/ops/ops-test
tests_ops_ops_test_SOURCES = tests/ops/cases.c tests/ops/cpu.c tests/ops/harness.h \
	tests/ops/dense_cases.c tests/ops/main.c tests/ops/opencl.c

POCL_OP_TESTS = tests/ops/pocl_test.py
SCRIPT_TESTS += $(POCL_OP_TESTS) tests/ops/rusticl_test.py tests/ops/oclgrind_test.py
EXTRA_DIST += tests/ops/device_case.py

check_PROGRAMS += tests/ops/emulated-ops
tests_ops_emulated_ops_SOURCES = tests/ops/emulated.c
EXTRA_DIST += tests/ops/instructions.cl
