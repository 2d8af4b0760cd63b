UNIT_TESTS += tests/doctor/gather-test
SCRIPT_TESTS += $(DOCTOR_TESTS) tests/doctor/live_test.py
SCRIPT_TESTS += tests/doctor/program_test.py tests/doctor/report_test.py

# These need no OpenCL driver, and also run under the sanitizers.
DOCTOR_TESTS = tests/doctor/checks_test.py tests/doctor/files_test.py tests/doctor/limits_test.py
DOCTOR_TESTS += tests/doctor/paste_test.py

EXTRA_DIST += tests/doctor/cases.py tests/doctor/device_cases.py tests/doctor/loader_cases.py
EXTRA_DIST += tests/doctor/machines.py tests/doctor/pastes.py tests/doctor/scenes.py tests/doctor/data
