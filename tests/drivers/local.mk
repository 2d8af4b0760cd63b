# Without -rpath, libtool would make no shared object of a library that is not installed.
TEST_MODULE_FLAGS = -module -avoid-version -rpath $(libdir)

check_LTLIBRARIES += tests/drivers/fake_icd.la tests/drivers/fake_clblast.la
tests_drivers_fake_icd_la_SOURCES = tests/drivers/fake_icd.c tests/drivers/fake_icd.h \
	tests/drivers/fake_settings.c tests/drivers/fake_work.c
tests_drivers_fake_icd_la_SOURCES += tests/drivers/fake_deaths.c
tests_drivers_fake_icd_la_LDFLAGS = $(TEST_MODULE_FLAGS)
tests_drivers_fake_clblast_la_SOURCES = tests/drivers/fake_clblast.c
tests_drivers_fake_clblast_la_LDFLAGS = $(TEST_MODULE_FLAGS)
EXTRA_DIST += tests/support/fake_drivers.py

SCRIPT_TESTS += tests/drivers/devices_test.py tests/drivers/faults_test.py
SCRIPT_TESTS += tests/drivers/cache_test.py tests/drivers/split_test.py
SCRIPT_TESTS += tests/drivers/cards_test.py tests/drivers/memory_test.py
SCRIPT_TESTS += tests/drivers/deaths_test.py
SCRIPT_TESTS += tests/drivers/speed_test.py tests/drivers/clblast_test.py
SCRIPT_TESTS += tests/drivers/watchdog_test.py
EXTRA_DIST += tests/drivers/answers.py tests/drivers/startup_benchmark.py
