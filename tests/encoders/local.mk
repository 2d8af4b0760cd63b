check_PROGRAMS += tests/encoders/inputs
tests_encoders_inputs_LDADD = lib/io/libio.la lib/libcore.la

SCRIPT_TESTS += tests/encoders/tiny_test.py tests/encoders/commands_test.py
MODEL_TESTS += tests/encoders/inputs_test.py tests/encoders/real_test.py
MODEL_TESTS += tests/encoders/pairs_test.py tests/encoders/real_tasks_test.py
SCRIPT_TESTS += tests/encoders/tasks_test.py
EXTRA_DIST += tests/encoders/make_task_reference.py tests/encoders/task_reference.json
EXTRA_DIST += tests/encoders/task_case.py tests/encoders/tiny_tasks.py
EXTRA_DIST += tests/encoders/make_reference.py tests/encoders/reference.json
EXTRA_DIST += tests/encoders/encoder_case.py tests/support/tiny_encoders.py
