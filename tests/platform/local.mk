UNIT_TESTS += tests/platform/budget-test tests/platform/cache-test tests/platform/device-test
