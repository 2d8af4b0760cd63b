#include "tests/graph/rig.h"

#include <string.h>

struct rig *rig_create(size_t device_count)
{
    struct rig *rig = calloc(1, sizeof *rig);
    require(rig);
    fake_init(&rig->cpu, "cpu");
    fake_init(&rig->first, "first");
    fake_init(&rig->second, "second");
    rig->options = (struct scheduler_options){.cpu = &rig->cpu.base,
                                              .devices = {&rig->first.base, &rig->second.base},
                                              .device_count = device_count};
    return rig;
}

void rig_start(struct rig *rig)
{
    require_ok(scheduler_create(&rig->options, &rig->scheduler, &rig->error), &rig->error);
}

void rig_free_plans(struct rig *rig)
{
    while (rig->plan_count > 0)
        plan_free(rig->plans[--rig->plan_count]);
    if (rig->scheduler)
        executor_clear(rig->scheduler);
}

void rig_free(struct rig *rig)
{
    rig_free_plans(rig);
    scheduler_free(rig->scheduler);
    assert_int_equal(rig->cpu.buffers + rig->first.buffers + rig->second.buffers, 0);
    assert_int_equal(rig->cpu.steps + rig->first.steps + rig->second.steps, 0);
    graph_free(&rig->graph);
    arena_free(&rig->arena);
    free(rig);
}

int rig_set_up(void **state)
{
    *state = rig_create(1);
    return 0;
}

int rig_tear_down(void **state)
{
    rig_free(*state);
    return 0;
}

float *rig_values(struct rig *rig, size_t seed, size_t count)
{
    float *values = arena_allocate(&rig->arena, count, sizeof *values);
    require(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((47 * i * i + (31 + 17 * seed) * i + 101 * seed) % 257) / 128 - 1;
    return values;
}

struct tensor *rig_input(struct rig *rig, size_t seed, struct shape shape)
{
    return graph_input(&rig->graph, TYPE_F32, shape, rig_values(rig, seed, shape_count(&shape)));
}

struct tensor *rig_state(struct rig *rig, struct shape shape)
{
    struct tensor *state = arena_allocate(&rig->arena, 1, sizeof *state);
    require(state);
    *state = tensor_state(TYPE_F32, shape);
    return state;
}

struct tensor *rig_weight(struct rig *rig, size_t seed, struct shape shape)
{
    struct tensor *weight = rig_state(rig, shape);
    *weight = tensor_weight(TYPE_F32, shape, rig_values(rig, seed, shape_count(&shape)), false);
    return weight;
}

struct plan *rig_plan(struct rig *rig)
{
    require(rig->plan_count < COUNT_OF(rig->plans));
    struct plan **plan = &rig->plans[rig->plan_count++];
    require_ok(plan_create(rig->scheduler, &rig->graph, plan, &rig->error), &rig->error);
    return *plan;
}

void rig_run(struct rig *rig, struct plan *plan)
{
    require_ok(plan_run(plan, &rig->error), &rig->error);
    assert_false(rig->first.has_queued_writes || rig->second.has_queued_writes);
}

bool rig_reported(const struct rig *rig, const char *what, const char *reason)
{
    clinfer_report report = scheduler_report(rig->scheduler);
    for (size_t index = 0; index < report.fallback_count; index++) {
        if (strcmp(report.fallbacks[index].what, what) == 0 &&
            strstr(report.fallbacks[index].reason, reason))
            return true;
    }
    return false;
}
