UNIT_TESTS += tests/cpu/backend-test tests/cpu/threads-test
EXTRA_DIST += tests/cpu/aarch64.sh
UNIT_TESTS += tests/cpu/dense-test
