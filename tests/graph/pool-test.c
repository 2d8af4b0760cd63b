/* Plans reuse the buffers of earlier ones, within bounds. */
#include "graph/arrays.h"
#include "runtime/residents.h"
#include "tests/graph/rig.h"

/* Plans, runs and frees a graph with an input, a temporary and a state of `count` values. */
static void run_once(struct rig *rig, size_t count)
{
    struct tensor *kept = rig_state(rig, SHAPE(count));
    struct tensor *y = graph_unary(&rig->graph, FUNCTION_NEGATE, rig_input(rig, 1, SHAPE(count)));
    graph_keep(&rig->graph, graph_unary(&rig->graph, FUNCTION_ABS, y), kept);
    rig_run(rig, rig_plan(rig));
    rig_free_plans(rig);
    scheduler_forget(rig->scheduler, kept);
}

static void similar_sizes_allocate_nothing(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    run_once(rig, 10000);
    size_t allocated = rig->first.allocated;
    assert_int_equal(rig->first.buffers, 3);
    for (size_t count = 9500; count < 10200; count += 100)
        run_once(rig, count);
    assert_int_equal(rig->first.buffers, 3);
    assert_int_equal(rig->first.allocated, allocated);
}

static void live_plans_share_their_temporaries(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    float results[2][3];
    for (size_t seed = 0; seed < 2; seed++) {
        struct tensor *x = rig_input(rig, seed, SHAPE(3));
        graph_output(&rig->graph, graph_unary(&rig->graph, FUNCTION_NEGATE, x), results[seed]);
        rig_plan(rig);
    }
    assert_int_equal(rig->first.buffers, 2);
    rig_run(rig, rig->plans[1]);
    plan_free(rig->plans[--rig->plan_count]);
    rig_run(rig, rig->plans[0]);
    for (size_t index = 0; index < 6; index++)
        assert_true(results[index / 3][index % 3] == -rig_values(rig, index / 3, 3)[index % 3]);
}

static void idle_buffers_take_an_eighth_of_a_device_at_most(void **state)
{
    struct rig *rig = *state;
    rig->first.base.memory = 8 * MIB;
    rig_start(rig);
    for (size_t count = 1000; count < 400000; count += count / 2) {
        run_once(rig, count);
        assert_true(rig->first.allocated <= MIB);
    }
}

static void idle_buffers_give_way_when_memory_is_short(void **state)
{
    struct rig *rig = *state;
    rig->first.capacity = 3 * 80 * KIB;
    rig_start(rig);
    run_once(rig, 15000);
    run_once(rig, 20000);
    assert_int_equal(scheduler_report(rig->scheduler).cpu_ops, 0);
    assert_int_equal(rig->error.status, CLINFER_OK);
}

static void a_model_with_a_cache_keeps_none(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    require_ok(scheduler_place(rig->scheduler,
                               &(struct block){.kind = BLOCK_LAYER, .state_bytes = KIB}, 1, 0,
                               &rig->error),
               &rig->error);
    run_once(rig, 10000);
    assert_int_equal(rig->first.ran[OP_MAP], 2);
    assert_int_equal(rig->first.buffers, 0);
}

static void a_programs_own_buffer_is_not_kept(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    rig->scheduler->lends_buffers = true;
    struct backend *device = &rig->first.base;
    struct tensor *wrapped = rig_state(rig, SHAPE(4));
    struct buffer *storage;
    require_ok(device->calls->allocate(device, tensor_bytes(wrapped), &storage, &rig->error),
               &rig->error);
    require_ok(state_adopt(rig->scheduler, wrapped, 1, storage, &rig->error), &rig->error);
    scheduler_forget(rig->scheduler, wrapped);
    assert_int_equal(rig->first.buffers, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(similar_sizes_allocate_nothing),
        RIG_TEST(live_plans_share_their_temporaries),
        RIG_TEST(idle_buffers_take_an_eighth_of_a_device_at_most),
        RIG_TEST(idle_buffers_give_way_when_memory_is_short),
        RIG_TEST(a_model_with_a_cache_keeps_none),
        RIG_TEST(a_programs_own_buffer_is_not_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
