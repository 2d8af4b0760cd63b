UNIT_TESTS += tests/policy/policy-test tests/policy/selection-test
