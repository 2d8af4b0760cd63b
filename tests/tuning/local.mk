UNIT_TESTS += tests/tuning/shapes-test
tests_tuning_shapes_test_SOURCES = tests/tuning/shapes-test.c
SCRIPT_TESTS += tests/tuning/tune_test.py tests/tuning/profile_test.py
UNIT_TESTS += tests/tuning/checklist-test
tests_tuning_checklist_test_SOURCES = tests/tuning/checklist-test.c
