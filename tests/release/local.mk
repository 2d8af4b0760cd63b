SCRIPT_TESTS += tests/release/programs_test.py tests/release/commands_test.py
SCRIPT_TESTS += tests/release/requests_test.py tests/release/files_test.py
EXTRA_DIST += tests/release/release_case.py tests/release/0.1.0

# It sees the release's headers and none of today's.
check_PROGRAMS += tests/release/program
tests_release_program_CPPFLAGS = -D_DEFAULT_SOURCE -I$(srcdir)/tests/release/0.1.0/include
tests_release_program_LDADD = libclinfer.la
