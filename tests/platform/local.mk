UNIT_TESTS += tests/platform/cache-test tests/platform/device-test
