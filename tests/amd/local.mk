check_PROGRAMS += tests/amd/kernel-sources
tests_amd_kernel_sources_SOURCES = tests/amd/kernel-sources.c tests/ops/cases.c \
	tests/ops/dense_cases.c
EXTRA_DIST += tests/amd/compile.py
