UNIT_TESTS += tests/cpu/backend-test tests/cpu/threads-test
