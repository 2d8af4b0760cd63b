/* Tests of what graphs compute, which run on the references, the CPU or an OpenCL platform. */
#pragma once

#include "tests/graph/rig.h"

#define GRAPH (&rig->graph)
#define INPUT(seed, ...) rig_input(rig, seed, SHAPE(__VA_ARGS__))
#define WEIGHT(seed, ...) rig_weight(rig, seed, SHAPE(__VA_ARGS__))
#define EXPECT(name, result) expect(rig, result, expected_##name, COUNT_OF(expected_##name))
#define TEST(test) cmocka_unit_test_setup_teardown(test, values_set_up, rig_tear_down)

/* The state is a started rig on the backend in use. */
int values_set_up(void **state);
/* Runs the graph, with `result` of `size` bytes as an output. A fallback is a failure. */
void compute(struct rig *rig, struct tensor *result, void *out, size_t size);
void expect(struct rig *rig, struct tensor *result, const double *expected, size_t count);

/* These return an exit status. A platform is given by a part of its name. */
int check_on_host(const struct CMUnitTest *tests, size_t count);
int check_on_platform(const char *platform, const struct CMUnitTest *tests, size_t count);
