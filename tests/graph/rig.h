/* A scheduler over fake backends, with a graph to build and seeded tensors to build it from. */
#pragma once

#include "runtime/plan.h"
#include "tests/graph/fake.h"
#include "tests/support/unit.h"

struct rig {
    struct fake cpu, first, second;
    struct scheduler_options options; /* may be changed until rig_start */
    struct scheduler *scheduler;
    struct graph graph;
    struct plan *plans[16];
    size_t plan_count;
    struct arena arena;
    clinfer_error error;
};

struct rig *rig_create(size_t device_count);
void rig_start(struct rig *rig);
/* Also checks that every buffer and step was given back. */
void rig_free(struct rig *rig);

/* cmocka fixtures: the state is a rig with one device, not yet started. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* Values in [-1, 1], the same as in make_expected.py. */
float *rig_values(struct rig *rig, size_t seed, size_t count);
struct tensor *rig_input(struct rig *rig, size_t seed, struct shape shape);
struct tensor *rig_weight(struct rig *rig, size_t seed, struct shape shape);
struct tensor *rig_state(struct rig *rig, struct shape shape);

/* Plans the graph, which must succeed. The rig owns the plan. */
struct plan *rig_plan(struct rig *rig);
void rig_run(struct rig *rig, struct plan *plan);
void rig_free_plans(struct rig *rig);

bool rig_reported(const struct rig *rig, const char *what, const char *reason);
