/* The plan cache, the buffers that plans share, and their budgets. */
#include "tests/graph/rig.h"

#define MOST_VALUES 400000

static float numbers[MOST_VALUES], results[MOST_VALUES];
static size_t builds, replays;

/* A chain of `length` negations of `count` values, with `ballast` bytes of host memory. */
struct chain {
    size_t count, length, ballast;
};

/* The chains of one attempt. */
struct work {
    struct rig *rig;
    const struct chain *chains;
    size_t count;
};

static void build(struct job *job, struct graph *graph)
{
    const struct chain *chain = job->key;
    struct tensor *x = graph_input(graph, TYPE_F32, SHAPE(chain->count), numbers);
    for (size_t step = 0; step < chain->length; step++)
        x = graph_unary(graph, FUNCTION_NEGATE, x);
    graph_output(graph, x, results);
    graph_allocate(graph, chain->ballast, 1);
    builds++;
}

static clinfer_status attempt(void *user, clinfer_error *error)
{
    const struct work *work = user;
    for (const struct chain *chain = work->chains; chain < work->chains + work->count; chain++) {
        size_t last = chain->count - 1;
        numbers[last]++;
        struct job job = {.build = build, .key = chain, .key_size = sizeof *chain};
        clinfer_status status = executor_run(work->rig->scheduler, &job, error);
        if (status != CLINFER_OK)
            return status;
        assert_true(results[last] == (chain->length % 2 ? -numbers[last] : numbers[last]));
    }
    return CLINFER_OK;
}

static void run_together(struct rig *rig, const struct chain *chains, size_t count)
{
    struct work work = {rig, chains, count};
    require_ok(executor_attempt(rig->scheduler, attempt, &work, &rig->error), &rig->error);
    assert_int_equal(rig->error.status, CLINFER_OK);
}

/* It takes two buffers. */
static void run(struct rig *rig, size_t count)
{
    run_together(rig, &(struct chain){count, 1, 0}, 1);
}

static void count_replay(void *user)
{
    ++*(size_t *)user;
}

static void start_with_cache(struct rig *rig, size_t budget)
{
    rig_start(rig);
    const struct block layer = {.kind = BLOCK_LAYER, .state_bytes = KIB};
    require_ok(scheduler_place(rig->scheduler, &layer, 1, budget + KIB, &rig->error), &rig->error);
    executor_configure(rig->scheduler,
                       (struct executor_options){budget, count_replay, &replays, false});
    replays = 0;
}

static void plans_of_similar_and_smaller_sizes_share_their_buffers(void **state)
{
    struct rig *rig = *state;
    rig->first.base.memory = 8 * MIB;
    rig_start(rig);
    run(rig, 10000);
    size_t allocated = rig->first.allocated;
    for (size_t count = 100; count < 10200; count += 1000)
        run(rig, count);
    assert_int_equal(rig->first.buffers, 2);
    assert_int_equal(rig->first.allocated, allocated);
}

static void keys_in_turn_are_built_twice_at_most(void **state)
{
    struct rig *rig = *state;
    start_with_cache(rig, 2 * KIB);
    builds = 0;
    for (size_t round = 0; round < 5; round++) {
        size_t prepared = rig->first.prepared;
        for (size_t count = 200; count > 0; count--)
            run(rig, count);
        assert_true(round < 2 || rig->first.prepared == prepared);
    }
    assert_in_range(builds, 200, 400);
}

static void plans_that_run_once_push_out_no_others(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    run(rig, 1000);
    run(rig, 1000);
    for (size_t count = 1; count < 1000; count++)
        run(rig, count);
    assert_in_range(rig->first.steps, 1, 10);
    builds = 0;
    run(rig, 1000);
    assert_int_equal(builds, 0);
}

static void host_memory_bounds_the_cache(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    for (size_t turn = 0; turn < 12; turn++)
        run_together(rig, &(struct chain){1 + turn / 2, 1, 50 * MIB}, 1);
    assert_int_equal(rig->first.steps, 3); /* two of 50 MiB, and the newest */
}

static void any_order_of_shapes_stays_within_the_budget(void **state)
{
    struct rig *rig = *state;
    start_with_cache(rig, 24000);
    uint32_t random = 1;
    for (size_t turn = 0; turn < 500; turn++) {
        random = random * 1664525 + 1013904223;
        size_t count = 1 + (random >> 8) % size_min(3000, 10 * turn + 1);
        run_together(rig, &(struct chain){count, 1 + (random >> 30), 0}, 1);
        assert_in_range(rig->first.allocated, 1, 24000);
    }
    assert_int_equal(scheduler_report(rig->scheduler).cpu_ops, 0);
}

static void a_model_without_a_cache_keeps_an_eighth_of_a_device_at_most(void **state)
{
    struct rig *rig = *state;
    rig->first.base.memory = 8 * MIB;
    rig_start(rig);
    for (size_t count = 1000; count < MOST_VALUES; count += count / 2) {
        run(rig, count);
        assert_true(rig->first.allocated <= size_max(MIB, 2 * count * sizeof(float)));
    }
    run(rig, 1);
    assert_true(rig->first.allocated <= MIB);
}

static void the_plans_of_one_attempt_stay_beyond_every_limit(void **state)
{
    struct rig *rig = *state;
    start_with_cache(rig, 100);
    struct chain chains[20];
    for (size_t index = 0; index < COUNT_OF(chains); index++)
        chains[index] = (struct chain){100 + index, 1, 0};
    run_together(rig, chains, COUNT_OF(chains));
    run_together(rig, chains, COUNT_OF(chains));
    assert_int_equal(rig->first.prepared, COUNT_OF(chains));
}

static void other_plans_give_way_when_memory_is_short(void **state)
{
    struct rig *rig = *state;
    rig->first.base.memory = GIB;
    rig->first.capacity = 2 * 80 * KIB;
    rig_start(rig);
    run(rig, 15000);
    run(rig, 20000);
    run(rig, 15000);
    assert_int_equal(scheduler_report(rig->scheduler).cpu_ops, 0);
}

static void outgrown_workspaces_are_let_go(void **state)
{
    struct rig *rig = *state;
    rig->first.base.workspace = 4 * KIB;
    rig_start(rig);
    run(rig, 3);
    rig->first.base.outgrown = KIB;
    run(rig, 2);
    assert_int_equal(rig->first.steps, 2);
    rig->first.base.outgrown++;
    run(rig, 1);
    assert_int_equal(rig->first.steps, 1);
    run(rig, 3);
    assert_int_equal(rig->first.steps, 2);
}

static void a_failed_attempt_is_replayed_elsewhere(void **state)
{
    struct rig *rig = *state;
    start_with_cache(rig, KIB);
    run(rig, 3);
    rig->first.runs_left = 0;
    run(rig, 3);
    assert_int_equal(replays, 1);
    assert_int_equal(rig->first.buffers + rig->first.steps, 0);
    assert_true(rig_reported(rig, "all work moved from first (fake) to the CPU", "bus"));
}

static void a_full_device_loses_only_what_is_too_large(void **state)
{
    struct rig *rig = *state;
    rig->first.capacity = KIB;
    rig_start(rig);
    executor_configure(rig->scheduler, (struct executor_options){.evacuate = true});
    run(rig, 3);
    struct work work = {rig, &(struct chain){1000, 1, 0}, 1};
    require_ok(executor_attempt_part(rig->scheduler, "negate", attempt, &work, &rig->error),
               &rig->error);
    assert_true(rig_reported(rig, "negate moved to the CPU from first (fake)", "full"));
    run(rig, 3);
    assert_int_equal(scheduler_report(rig->scheduler).device_ops, 2);
}

static void a_programs_own_buffer_is_not_kept(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    struct backend *device = &rig->first.base;
    struct tensor *wrapped = rig_state(rig, SHAPE(4));
    struct buffer *storage;
    require_ok(device->calls->allocate(device, tensor_bytes(wrapped), &storage, &rig->error),
               &rig->error);
    require_ok(state_adopt(rig->scheduler, wrapped, 1, storage, &rig->error), &rig->error);
    executor_forget(rig->scheduler, wrapped);
    assert_int_equal(rig->first.buffers, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(plans_of_similar_and_smaller_sizes_share_their_buffers),
        RIG_TEST(keys_in_turn_are_built_twice_at_most),
        RIG_TEST(plans_that_run_once_push_out_no_others),
        RIG_TEST(host_memory_bounds_the_cache),
        RIG_TEST(any_order_of_shapes_stays_within_the_budget),
        RIG_TEST(a_model_without_a_cache_keeps_an_eighth_of_a_device_at_most),
        RIG_TEST(the_plans_of_one_attempt_stay_beyond_every_limit),
        RIG_TEST(other_plans_give_way_when_memory_is_short),
        RIG_TEST(outgrown_workspaces_are_let_go),
        RIG_TEST(a_failed_attempt_is_replayed_elsewhere),
        RIG_TEST(a_full_device_loses_only_what_is_too_large),
        RIG_TEST(a_programs_own_buffer_is_not_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
