/* Plans on healthy devices: memory, transfers, segments and states. */
#include "tests/graph/toy.h"

static void one_device_runs_everything_with_two_writes_and_one_read(void **state)
{
    struct rig *rig = *state;
    struct toy *toy = toy_create(rig);
    struct plan *plan = toy_plan(toy, 1);
    for (size_t position = 0; position < 3; position++)
        toy_check(toy, plan, 0, position, 1);
    clinfer_report report = scheduler_report(rig->scheduler);
    assert_int_equal(report.device_ops, 3 * TOY_FUSED_OPS);
    assert_int_equal(report.launches, 3 * TOY_FUSED_OPS);
    assert_int_equal(report.cpu_ops + report.fallback_count + rig->cpu.buffers, 0);
    assert_int_equal(rig->first.prepared, TOY_FUSED_OPS);
    assert_int_equal(rig->first.writes, 3 * 2); /* the batch and its pages */
    assert_int_equal(rig->first.reads, 3);
}

static void plans_share_weights_and_states(void **state)
{
    struct rig *rig = *state;
    struct toy *toy = toy_create(rig);
    toy_check(toy, toy_plan(toy, 3), 0, 0, 3);
    rig_free_plans(rig);
    size_t uploads = rig->first.uploads;
    assert_int_equal(uploads, 4 + 7 * TOY_LAYERS);
    toy_check(toy, toy_plan(toy, 1), 0, 3, 1);
    assert_int_equal(rig->first.uploads, uploads);
}

struct watcher {
    size_t calls, cancelling_call;
    double fraction;
};

static bool watch(void *user, double fraction)
{
    struct watcher *watcher = user;
    assert_true(fraction >= watcher->fraction && fraction < 1);
    watcher->fraction = fraction;
    return ++watcher->calls != watcher->cancelling_call;
}

static void uploads_report_progress_and_can_be_cancelled(void **state)
{
    struct rig *rig = *state;
    struct watcher watcher = {.cancelling_call = 3};
    rig->options.progress = watch;
    rig->options.progress_user = &watcher;
    struct toy *toy = toy_create(rig);
    struct plan *plan;
    toy_build(toy, 1);
    assert_int_equal(plan_create(rig->scheduler, &rig->graph, &plan, NULL), CLINFER_CANCELLED);
    assert_int_equal(rig->first.uploads, 2);
    toy_check(toy, toy_plan(toy, 1), 0, 0, 1);
    assert_true(watcher.fraction > 0.5);
}

static void a_forgotten_weight_is_released_and_comes_back(void **state)
{
    struct rig *rig = *state;
    struct toy *toy = toy_create(rig);
    struct plan *plan = toy_plan(toy, 1);
    size_t allocated = rig->first.allocated;
    scheduler_forget(rig->scheduler, toy->head);
    scheduler_forget(rig->scheduler, toy->head);
    assert_int_equal(rig->first.allocated, allocated - tensor_bytes(toy->head));
    toy_check(toy, plan, 0, 0, 1);
    assert_int_equal(rig->first.allocated, allocated);
}

static void layers_split_over_two_devices_and_the_cpu(void **state)
{
    struct rig *rig = *state;
    rig->options.device_count = 2;
    rig->options.rules =
        (struct placement_rules){.limit_layers = true, .max_layers = 2, .spread = true};
    rig->options.forbid_fallback = true;
    struct toy *toy = toy_create(rig);
    toy_check(toy, toy_plan(toy, 3), 0, 0, 3);
    toy_check(toy, toy_plan(toy, 1), 0, 3, 1);
    assert_int_equal(rig->cpu.ran[OP_ATTENTION], 4);
    assert_int_equal(rig->first.ran[OP_ATTENTION], 2);
    assert_int_equal(rig->second.ran[OP_ATTENTION], 2);
    assert_int_equal(scheduler_report(rig->scheduler).fallback_count, 0);
}

static void temporaries_share_memory_only_when_their_lives_are_apart(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    struct graph *graph = &rig->graph;
    float one[] = {1, 10}, early[2], last[2];
    struct tensor *x = graph_input(graph, TYPE_F32, SHAPE(2), one);
    struct tensor *two = graph_add(graph, x, x), *three = graph_add(graph, two, x), *sum = three;
    graph_output(graph, three, early);
    for (int step = 0; step < 50; step++)
        sum = graph_add(graph, sum, two);
    /* An input is written before the first op, so it cannot take over a temporary's place. */
    graph_output(graph, graph_add(graph, sum, graph_input(graph, TYPE_F32, SHAPE(2), one)), last);
    struct plan *plan = rig_plan(rig);
    assert_int_equal(rig->first.buffers, 5);
    for (int run = 1; run <= 2; run++) {
        one[0] = (float)run;
        rig_run(rig, plan);
        assert_memory_equal(early, ((float[]){3 * one[0], 30}), sizeof early);
        assert_memory_equal(last, ((float[]){104 * one[0], 1040}), sizeof last);
    }
}

static void an_output_that_another_backend_uses_crosses_once(void **state)
{
    struct rig *rig = *state;
    work_add(rig->options.keep_on_cpu, "multiply");
    rig_start(rig);
    struct graph *graph = &rig->graph;
    float one = 1, middle, last;
    struct tensor *x = graph_input(graph, TYPE_F32, SHAPE(1), &one);
    x = graph_add(graph, x, x);
    graph_output(graph, x, &middle);
    for (int step = 0; step < 3; step++)
        x = graph_multiply(graph, x, x);
    for (int step = 0; step < 3; step++)
        x = graph_add(graph, x, x);
    graph_output(graph, x, &last);
    rig_run(rig, rig_plan(rig));
    assert_true(middle == 2 && last == 2048);
    assert_int_equal(rig->cpu.writes, 1);
    assert_int_equal(rig->cpu.reads, 1);
    assert_int_equal(rig->cpu.buffers, 2);
}

static void a_plan_is_cut_where_a_shape_depends_on_data(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    struct graph *graph = &rig->graph;
    const float table[] = {1, 2, 3, 4, 5, 6, 7, 8}, half_count = 1.5F;
    struct tensor *x = graph_input(graph, TYPE_F32, SHAPE(4, 2), table);
    struct tensor *doubled = graph_add(graph, x, x);
    float squares[8], picked[6];
    graph_output(graph, graph_multiply(graph, doubled, x), squares);
    struct tensor *kept = graph_keep(graph, doubled, rig_state(rig, SHAPE(4, 2)));
    struct tensor *half = graph_input(graph, TYPE_F32, SHAPE(1), &half_count);
    int64_t count = 0;
    graph_output(graph, graph_convert(graph, graph_add(graph, half, half), TYPE_I64), &count);
    rig_run(rig, rig_plan(rig));
    rig_free_plans(rig);
    assert_true(count == 3 && squares[7] == 128);

    const struct batch_row rows[] = {{.token = 3}, {.token = 0}, {.token = 2}, {.token = 1}};
    struct tensor *batch = graph_input(graph, TYPE_I32, SHAPE((size_t)count, BATCH_COLUMNS), rows);
    graph_output(graph, graph_gather(graph, kept, batch, BATCH_TOKEN, (size_t)count, 1), picked);
    rig_run(rig, rig_plan(rig));
    assert_memory_equal(picked, ((float[]){14, 16, 2, 4, 10, 12}), sizeof picked);
    assert_int_equal(rig->first.reads, 3); /* the outputs, and never the kept table */
}

static void a_state_follows_the_plan_that_runs(void **state)
{
    struct rig *rig = *state;
    work_add(rig->options.keep_on_cpu, "multiply");
    rig_start(rig);
    struct graph *graph = &rig->graph;
    float value = 0, square = 0;
    struct tensor *x = graph_input(graph, TYPE_F32, SHAPE(1), &value);
    struct tensor *kept = graph_keep(graph, graph_add(graph, x, x), rig_state(rig, SHAPE(1)));
    struct plan *on_device = rig_plan(rig);
    graph_output(graph, graph_multiply(graph, kept, kept), &square);
    struct plan *on_cpu = rig_plan(rig);
    for (int round = 1; round <= 3; round++) {
        value = (float)round;
        rig_run(rig, on_device);
        rig_run(rig, on_cpu);
        assert_true(square == 4 * value * value);
    }
    assert_int_equal(rig->first.ran[FAKE_ADD], 3);
}

static void a_copied_sequence_continues_like_its_source(void **state)
{
    struct rig *rig = *state;
    rig->options.rules = (struct placement_rules){.limit_layers = true, .max_layers = 2};
    struct toy *toy = toy_create(rig);
    toy_check(toy, toy_plan(toy, 5), 0, 0, 5);
    for (size_t index = 0; index < 2 * TOY_LAYERS; index++) {
        struct tensor *cache =
            index % 2 ? toy->layers[index / 2].keys : toy->layers[index / 2].values;
        require_ok(scheduler_copy_state(rig->scheduler, cache, 0, TOY_CONTEXT, 4, &rig->error),
                   &rig->error);
    }
    struct plan *plan = toy_plan(toy, 1);
    toy_check(toy, plan, 1, 4, 1);
    toy_check(toy, plan, 0, 5, 1);
}

static void slots_that_overlap_or_do_not_exist_are_not_copied(void **state)
{
    struct rig *rig = *state;
    struct toy *toy = toy_create(rig);
    struct tensor *keys = toy->layers[0].keys;
    assert_int_equal(scheduler_copy_state(rig->scheduler, keys, 0, 8, 8, NULL), CLINFER_OK);
    toy_plan(toy, 1);
    const size_t bad[][3] = {{0, 3, 4}, {3, 0, 4}, {0, 13, 4}, {0, SIZE_MAX, 2}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(
            scheduler_copy_state(rig->scheduler, keys, bad[i][0], bad[i][1], bad[i][2], NULL),
            CLINFER_ERROR_INPUT);
}

static size_t twice_the_file(const struct tensor *weight)
{
    return 2 * tensor_bytes(weight);
}

static void a_weight_counts_as_its_largest_layout(void **state)
{
    struct rig *rig = *state;
    struct backend_calls calls = *rig->second.base.calls;
    calls.weight_bytes = twice_the_file;
    rig->second.base.calls = &calls;
    rig->options.device_count = 2;
    rig_start(rig);
    assert_int_equal(scheduler_weight_bytes(rig->scheduler, rig_weight(rig, 1, SHAPE(5))), 40);
}

static void scratch_and_workspace_take_room_from_blocks(void **state)
{
    struct rig *rig = *state;
    rig->first.base.memory = 100;
    rig->first.base.workspace = 30;
    rig_start(rig);
    const struct block block = {BLOCK_LAYER, 40, 10, false};
    for (size_t scratch = 20; scratch <= 21; scratch++) {
        require_ok(scheduler_place(rig->scheduler, &block, 1, scratch, &rig->error), &rig->error);
        assert_string_equal(scheduler_backend_of(rig->scheduler, 0)->name,
                            scratch == 20 ? "first" : "cpu");
    }
}

static size_t reserved;

/* Another thread's model has left only 60 bytes. */
static bool reserve_up_to_60(struct backend *backend, size_t size)
{
    backend->memory = 60;
    reserved = size <= 60 ? size : reserved;
    return size <= 60;
}

static void blocks_are_placed_again_when_their_room_was_taken(void **state)
{
    struct rig *rig = *state;
    static struct backend_calls calls;
    calls = *rig->first.base.calls;
    calls.reserve = reserve_up_to_60;
    rig->first.base.calls = &calls;
    rig_start(rig);
    const struct block blocks[] = {{BLOCK_LAYER, 40, 0, false}, {BLOCK_LAYER, 40, 0, false}};
    require_ok(scheduler_place(rig->scheduler, blocks, 2, 10, &rig->error), &rig->error);
    assert_string_equal(scheduler_backend_of(rig->scheduler, 0)->name, "cpu");
    assert_string_equal(scheduler_backend_of(rig->scheduler, 1)->name, "first");
    assert_int_equal(reserved, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_device_runs_everything_with_two_writes_and_one_read),
        RIG_TEST(plans_share_weights_and_states),
        RIG_TEST(uploads_report_progress_and_can_be_cancelled),
        RIG_TEST(a_forgotten_weight_is_released_and_comes_back),
        RIG_TEST(layers_split_over_two_devices_and_the_cpu),
        RIG_TEST(temporaries_share_memory_only_when_their_lives_are_apart),
        RIG_TEST(an_output_that_another_backend_uses_crosses_once),
        RIG_TEST(a_plan_is_cut_where_a_shape_depends_on_data),
        RIG_TEST(a_state_follows_the_plan_that_runs),
        RIG_TEST(a_copied_sequence_continues_like_its_source),
        RIG_TEST(slots_that_overlap_or_do_not_exist_are_not_copied),
        RIG_TEST(a_weight_counts_as_its_largest_layout),
        RIG_TEST(scratch_and_workspace_take_room_from_blocks),
        RIG_TEST(blocks_are_placed_again_when_their_room_was_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
