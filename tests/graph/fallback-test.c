/* Devices that decline ops, fault, run out of memory or die: the logits stay the same. */
#include "tests/graph/toy.h"

#include <string.h>

#define CRASHED "the compiler crashed"
#define DIED "it fell off the bus"

static clinfer_report check_once(struct rig *rig)
{
    struct toy *toy = toy_create(rig);
    toy_check(toy, toy_plan(toy, 3), 0, 0, 3);
    return scheduler_report(rig->scheduler);
}

static void declined_fused_ops_run_as_parts_without_a_report(void **state)
{
    struct rig *rig = *state;
    rig->options.forbid_fallback = true;
    fake_set_fused(&rig->first, SUPPORT_DECLINED);
    clinfer_report report = check_once(rig);
    assert_int_equal(report.cpu_ops + report.fallback_count, 0);
    assert_int_equal(rig->first.ran[OP_MATMUL], 7 * TOY_LAYERS + 1);
}

static void a_failed_fused_kernel_loses_only_its_fusion(void **state)
{
    struct rig *rig = *state;
    rig->first.support[FAKE_GATED] = SUPPORT_FAULT;
    clinfer_report report = check_once(rig);
    assert_int_equal(report.cpu_ops + rig->first.ran[FAKE_GATED], 0);
    assert_int_equal(rig->first.ran[OP_QKV], TOY_LAYERS);
    assert_int_equal(report.fallback_count, 1);
    assert_true(rig_reported(rig, "matmul was split into simpler ops on first (fake)", CRASHED));
}

static void a_failed_primitive_kernel_loses_only_itself(void **state)
{
    (void)state;
    const size_t ops[] = {OP_GATHER, OP_NORM, FAKE_ADD, FAKE_MULTIPLY, FAKE_ACTIVATE, OP_ROPE};
    for (size_t index = 0; index < COUNT_OF(ops); index++) {
        struct rig *rig = rig_create(1);
        fake_set_fused(&rig->first, SUPPORT_DECLINED);
        rig->first.support[ops[index]] = SUPPORT_FAULT;
        clinfer_report report = check_once(rig);
        assert_int_equal(rig->first.ran[ops[index]], 0);
        assert_int_equal(rig->cpu.ran[ops[index]], report.cpu_ops);
        assert_int_equal(report.fallback_count, 1);
        assert_non_null(strstr(report.fallbacks[0].what, "moved to the CPU from first (fake)"));
        rig_free(rig);
    }
}

static void a_declined_primitive_is_reported(void **state)
{
    struct rig *rig = *state;
    rig->first.support[OP_GATHER] = SUPPORT_DECLINED;
    assert_int_equal(check_once(rig).cpu_ops, 1);
    assert_true(rig_reported(rig, "gather moved to the CPU from first (fake)", "no kernel"));
}

static void other_kernels_on_the_device_are_reported(void **state)
{
    struct rig *rig = *state;
    rig->first.support[OP_QKV] = SUPPORT_LOWER_TIER;
    rig->first.support[OP_ATTENTION] = SUPPORT_SUBSTITUTE;
    assert_int_equal(check_once(rig).device_ops, TOY_FUSED_OPS);
    assert_true(rig_reported(rig, "qkv uses a lower tier of kernels on first (fake)", CRASHED));
    assert_true(rig_reported(rig, "attention uses another kernel on first (fake)", CRASHED));
}

static void ops_kept_on_the_cpu_leave_their_fused_ops_and_are_no_fault(void **state)
{
    struct rig *rig = *state;
    rig->options.forbid_fallback = true;
    rig->options.keep_on_cpu[OP_ROPE] = true;
    clinfer_report report = check_once(rig);
    assert_int_equal(report.cpu_ops, 2 * TOY_LAYERS);
    assert_int_equal(rig->cpu.ran[OP_ROPE], report.cpu_ops);
    assert_int_equal(rig->first.ran[FAKE_GATED], TOY_LAYERS);
    assert_int_equal(report.fallback_count, 0);
}

static void a_name_keeps_its_own_work_on_the_cpu(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        size_t kind, count;
    } cases[] = {{"add", FAKE_ADD, 2 * TOY_LAYERS},
                 {"multiply", FAKE_MULTIPLY, TOY_LAYERS},
                 {"activate", FAKE_ACTIVATE, TOY_LAYERS},
                 {"silu", FAKE_ACTIVATE, TOY_LAYERS},
                 {"norm", OP_NORM, 2 * TOY_LAYERS},
                 {"gelu", OP_MAP, 0},
                 {"cast", OP_MAP, 0}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct rig *rig = rig_create(1);
        work_add(rig->options.keep_on_cpu, cases[index].name);
        assert_int_equal(check_once(rig).cpu_ops, cases[index].count);
        assert_int_equal(rig->cpu.ran[cases[index].kind], cases[index].count);
        rig_free(rig);
    }
}

static void roles_tell_products_apart(void **state)
{
    struct rig *rig = *state;
    uint64_t work[OP_COUNT] = {0};
    work_add(work, "project");
    toy_build(toy_create(rig), 1);
    size_t projections = 0, gated = 0;
    uint64_t gates[OP_COUNT] = {0};
    work_add(gates, "gated");
    for (size_t index = 0; index < rig->graph.node_count; index++) {
        const struct node *node = &rig->graph.nodes[index];
        projections += node_is_in(node, work);
        gated += node_is_in(node, gates);
        assert_false(node_is_in(node, gates) && node_is_in(node, work));
    }
    assert_int_equal(projections, 2 * TOY_LAYERS + 1);
    assert_int_equal(gated, TOY_LAYERS);

    uint64_t gemms[OP_COUNT] = {0};
    work_add(gemms, "gemm");
    const struct node *head = &rig->graph.nodes[rig->graph.node_count - 1];
    assert_false(node_is_in(head, gemms));
    graph_give_role(&rig->graph, OP_MATMUL, "gemm");
    assert_true(node_is_in(head, gemms));
    rig_plan(rig);
}

static void a_cache_moves_to_the_host_intact_and_older_plans_follow(void **state)
{
    struct rig *rig = *state;
    rig->first.support[OP_ATTENTION] = SUPPORT_FAULT;
    rig->first.most_rows = 1;
    struct toy *toy = toy_create(rig);
    struct plan *decode = toy_plan(toy, 1);
    toy_check(toy, decode, 0, 0, 1);
    assert_int_equal(scheduler_report(rig->scheduler).cpu_ops, 0);
    toy_check(toy, toy_plan(toy, 3), 0, 1, 3);
    toy_check(toy, decode, 0, 4, 1);
    size_t prepared = rig->first.prepared;
    toy_check(toy, decode, 0, 5, 1);
    assert_int_equal(rig->first.prepared, prepared);
    assert_null(toy->layers[0].keys->resident[1]);
    assert_int_equal(rig->cpu.ran[OP_ATTENTION], 3 * TOY_LAYERS);
    assert_int_equal(rig->cpu.ran[OP_STORE], 6 * TOY_LAYERS);
    assert_int_equal(rig->cpu.ran[OP_MATMUL], 0);
}

static void layers_without_their_products_move_whole(void **state)
{
    struct rig *rig = *state;
    fake_set_fused(&rig->first, SUPPORT_DECLINED);
    rig->first.support[OP_MATMUL] = SUPPORT_FAULT;
    rig->first.most_rows = 1;
    struct toy *toy = toy_create(rig);
    struct plan *decode = toy_plan(toy, 1);
    toy_check(toy, decode, 0, 0, 1);
    uint64_t before = scheduler_report(rig->scheduler).device_ops;
    toy_check(toy, toy_plan(toy, 3), 0, 1, 3);
    toy_check(toy, decode, 0, 4, 1);
    assert_true(rig_reported(rig, "whole layers moved to the CPU", "transfers"));
    assert_int_equal(scheduler_report(rig->scheduler).device_ops, before + 2); /* the look-ups */
    rig_free_plans(rig);
    assert_int_equal(rig->first.allocated, tensor_bytes(toy->embedding));
}

static void assigning_again_adds_no_tensors(void **state)
{
    struct rig *rig = *state;
    fake_set_fused(&rig->first, SUPPORT_DECLINED);
    toy_build(toy_create(rig), 1);
    struct tasks tasks = {0};
    require_ok(assign_graph(rig->scheduler, &rig->graph, &tasks, &rig->error), &rig->error);
    size_t count = tasks.parts.tensor_count;
    assert_true(count > rig->graph.tensor_count);
    require_ok(assign_graph(rig->scheduler, &rig->graph, &tasks, &rig->error), &rig->error);
    assert_int_equal(tasks.parts.tensor_count, count);
    graph_free(&tasks.parts);
    free(tasks.items);
}

/* Plans and runs one token, and frees the plan. */
static clinfer_status attempt(struct toy *toy, clinfer_error *error)
{
    struct plan *plan;
    toy_build(toy, 1);
    clinfer_status status = plan_create(toy->rig->scheduler, &toy->rig->graph, &plan, error);
    if (status == CLINFER_OK)
        status = plan_run(plan, error);
    plan_free(plan);
    return status;
}

static void forbidden_fallback_allows_only_a_lower_tier(void **state)
{
    struct rig *rig = *state;
    rig->options.forbid_fallback = true;
    struct toy *toy = toy_create(rig);
    for (enum support support = SUPPORT_DECLINED; support <= SUPPORT_SUBSTITUTE; support++) {
        rig->first.support[OP_ATTENTION] = support;
        assert_int_equal(attempt(toy, &rig->error), CLINFER_ERROR_NO_DEVICE);
        assert_string_equal(rig->error.what, "first (fake)");
    }
    assert_string_equal(rig->error.why, CRASHED);
    assert_int_equal(scheduler_report(rig->scheduler).fallback_count, 0);
    rig->first.support[OP_ATTENTION] = SUPPORT_LOWER_TIER;
    assert_int_equal(attempt(toy, &rig->error), CLINFER_OK);
    rig->first.runs_left = 0;
    assert_int_equal(attempt(toy, &rig->error), CLINFER_ERROR_DEVICE);
    assert_int_equal(scheduler_recover(rig->scheduler, &rig->error), CLINFER_ERROR_NO_DEVICE);
    assert_string_equal(rig->error.why, DIED);
}

/* As a caller does after a device error, here without a place for the error's text. */
static void fail_and_recover(struct toy *toy, const struct fake *dead)
{
    struct rig *rig = toy->rig;
    assert_int_equal(attempt(toy, NULL), CLINFER_ERROR_DEVICE);
    assert_false(rig->first.has_queued_writes || rig->second.has_queued_writes);
    assert_int_equal(scheduler_recover(rig->scheduler, NULL), CLINFER_OK);
    toy_check(toy, toy_plan(toy, 3), 0, 0, 3);
    assert_int_equal(dead->buffers, 0);
    rig_free_plans(rig);
}

static void the_cpu_takes_over_wherever_the_device_dies(void **state)
{
    (void)state;
    for (size_t trial = 0; trial < 2 * TOY_FUSED_OPS; trial++) {
        struct rig *rig = rig_create(1);
        rig->first.runs_left = trial / 2;
        rig->first.fails_late = trial % 2;
        fail_and_recover(toy_create(rig), &rig->first);
        assert_int_equal(scheduler_report(rig->scheduler).device_ops, 0);
        assert_true(rig_reported(rig, "all work moved from first (fake) to the CPU", DIED));
        rig_free(rig);
    }
}

static void only_the_device_that_died_is_given_up(void **state)
{
    struct rig *rig = *state;
    rig->options.device_count = 2;
    rig->options.rules.spread = true;
    rig->second.runs_left = 2;
    rig->second.fails_late = true;
    struct toy *toy = toy_create(rig);
    fail_and_recover(toy, &rig->second);
    assert_int_equal(scheduler_report(rig->scheduler).cpu_ops, 0);
    assert_true(rig_reported(rig, "all work moved from second (fake) to another device", DIED));
    rig->first.runs_left = 0;
    fail_and_recover(toy, &rig->first);
    assert_true(rig_reported(rig, "all work moved from first (fake) to the CPU", DIED));
}

static struct backend *open_second(void *user)
{
    struct rig *rig = user;
    return rig->scheduler->options.device_count == 1 ? &rig->second.base : NULL;
}

static void a_spare_is_opened_only_when_needed(void **state)
{
    struct rig *rig = *state;
    rig->options.open_spare = open_second;
    rig->options.spare_user = rig;
    rig->second.base.memory = 20 * KIB;
    rig->first.runs_left = 0;
    struct toy *toy = toy_create(rig);
    assert_int_equal(rig->scheduler->options.device_count, 1);
    fail_and_recover(toy, &rig->first);
    assert_int_equal(rig->second.ran[OP_ATTENTION], 2);
    assert_true(
        rig_reported(rig, "all work moved from first (fake) to another device and the CPU", DIED));
}

static void refused_allocations_shrink_the_devices_part_until_it_fits(void **state)
{
    (void)state;
    for (size_t capacity = 0; capacity < 36 * KIB; capacity += 1500) {
        struct rig *rig = rig_create(1);
        rig->first.capacity = capacity;
        struct toy *toy = toy_create(rig);
        for (int round = 0; attempt(toy, &rig->error) != CLINFER_OK; round++) {
            require(round < 5 && rig->error.status == CLINFER_ERROR_DEVICE_FULL);
            require_ok(scheduler_recover(rig->scheduler, &rig->error), &rig->error);
        }
        toy_check(toy, toy_plan(toy, 1), 0, 0, 1);
        assert_true(
            rig_reported(rig, "part of the model moved from first (fake) to the CPU", "full"));
        assert_true(capacity < 12 * KIB || rig->first.ran[OP_ATTENTION] > 0);
        rig_free(rig);
    }
}

static void a_failure_of_the_cpu_is_final(void **state)
{
    struct rig *rig = *state;
    rig->options.keep_on_cpu[OP_GATHER] = true;
    rig->cpu.runs_left = 0;
    assert_int_equal(attempt(toy_create(rig), &rig->error), CLINFER_ERROR_DEVICE);
    assert_int_equal(scheduler_recover(rig->scheduler, &rig->error), CLINFER_ERROR_DEVICE);
    assert_string_equal(rig->error.what, "cpu");
    assert_int_equal(scheduler_report(rig->scheduler).fallback_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(declined_fused_ops_run_as_parts_without_a_report),
        RIG_TEST(a_failed_fused_kernel_loses_only_its_fusion),
        cmocka_unit_test(a_failed_primitive_kernel_loses_only_itself),
        RIG_TEST(a_declined_primitive_is_reported),
        RIG_TEST(other_kernels_on_the_device_are_reported),
        RIG_TEST(ops_kept_on_the_cpu_leave_their_fused_ops_and_are_no_fault),
        RIG_TEST(a_name_keeps_its_own_work_on_the_cpu),
        RIG_TEST(roles_tell_products_apart),
        RIG_TEST(a_cache_moves_to_the_host_intact_and_older_plans_follow),
        RIG_TEST(layers_without_their_products_move_whole),
        RIG_TEST(assigning_again_adds_no_tensors),
        RIG_TEST(forbidden_fallback_allows_only_a_lower_tier),
        cmocka_unit_test(the_cpu_takes_over_wherever_the_device_dies),
        RIG_TEST(only_the_device_that_died_is_given_up),
        RIG_TEST(a_spare_is_opened_only_when_needed),
        cmocka_unit_test(refused_allocations_shrink_the_devices_part_until_it_fits),
        RIG_TEST(a_failure_of_the_cpu_is_final),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
