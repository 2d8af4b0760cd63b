UNIT_TESTS += tests/graph/builder-test tests/graph/placement-test tests/graph/values-test
UNIT_TESTS += tests/graph/plan-test tests/graph/fallback-test
UNIT_TESTS += tests/graph/arrays-test tests/graph/fuse-test tests/graph/executor-test
SCRIPT_TESTS += tests/graph/opencl.sh
EXTRA_DIST += tests/graph/make_expected.py tests/graph/make_array_expected.py

check_LTLIBRARIES += tests/graph/librig.la
tests_graph_librig_la_SOURCES = tests/graph/fake.c tests/graph/fake.h tests/graph/rig.c \
	tests/graph/rig.h tests/graph/toy.c tests/graph/toy.h tests/graph/values.c \
	tests/graph/values.h

tests_graph_values_test_SOURCES = tests/graph/values-test.c tests/graph/expected.inc
tests_graph_values_test_LDADD = tests/graph/librig.la $(LDADD)
tests_graph_arrays_test_SOURCES = tests/graph/arrays-test.c tests/graph/array_expected.inc
tests_graph_arrays_test_LDADD = tests/graph/librig.la $(LDADD)
tests_graph_fuse_test_LDADD = tests/graph/librig.la $(LDADD)
tests_graph_executor_test_LDADD = tests/graph/librig.la $(LDADD)
tests_graph_plan_test_LDADD = tests/graph/librig.la $(LDADD)
tests_graph_fallback_test_LDADD = tests/graph/librig.la $(LDADD)
