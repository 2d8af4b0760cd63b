/* Which shapes are valid, which are tried, and on what sizes. No driver is involved. */
#include "tests/support/unit.h"

#include "backend/opencl/tune/candidates.h"
#include "backend/opencl/tune/device_profile.h"
#include "backend/opencl/tune/workload.h"
#include "backend/opencl/tune/xgemm.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static struct recipe untuned_clblast(enum driver driver, const char *name)
{
    struct device device = {.driver = driver, .type = DEVICE_GPU, .vendor_id = 0x1002};
    snprintf(device.name, sizeof device.name, "%s", name);
    device_identify(&device);
    return default_clblast(&(struct target){.device = &device});
}

static void every_set_meets_the_constraints_and_is_reached(void **state)
{
    (void)state;
    for (size_t index = 0; index < xgemm_set_count; index++) {
        const struct xgemm_set *set = &xgemm_sets[index];
        assert_true(xgemm_is_valid(set->numbers));
        struct device device = {0};
        snprintf(device.gfx, sizeof device.gfx, "%s", set->gfx);
        struct recipe recipe = default_clblast(&(struct target){.device = &device});
        assert_memory_equal(recipe.numbers, set->numbers, sizeof set->numbers);
    }
}

static void the_chip_decides_where_clblast_would_miss_it(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        enum driver driver;
        uint32_t tile; /* MWG; 0 leaves the choice to CLBlast */
    } cards[] = {
        {"AMD Radeon RX 580 Series (radeonsi, polaris10, LLVM 18.1.8)", DRIVER_RUSTICL, 64},
        {"AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6, DRM 3.48)", DRIVER_CLOVER, 128},
        {"AMD Radeon Graphics (radeonsi, renoir, LLVM 19.1.7)", DRIVER_RUSTICL, 128},
        {"AMD Radeon Graphics (radeonsi, rembrandt, LLVM 19.1.7)", DRIVER_RUSTICL, 32},
        {"gfx1012:xnack-", DRIVER_AMD_APP, 64},
        {"Ellesmere", DRIVER_AMD_APP, 0},
        {"AMD Radeon R9 390 (radeonsi, hawaii, LLVM 19.1.7)", DRIVER_RUSTICL, 0},
    };
    for (size_t index = 0; index < COUNT_OF(cards); index++)
        assert_int_equal(untuned_clblast(cards[index].driver, cards[index].name).numbers[XGEMM_MWG],
                         cards[index].tile);
}

static void each_constraint_refuses(void **state)
{
    (void)state;
    static const uint32_t invalid[][XGEMM_PARAMETERS] = {
        {1, 1, 32, 2, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4},   /* the other kernel */
        {0, 1, 32, 2, 0, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4},    /* no loaders */
        {0, 1, 32, 64, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4},  /* KWI over KWG */
        {0, 1, 32, 2, 8, 16, 64, 16, 16, 64, 1, 1, 0, 0, 8, 4},    /* MDIMC * VWM over MWG */
        {0, 1, 32, 2, 16, 16, 64, 32, 16, 64, 1, 1, 0, 0, 4, 4},   /* NDIMB * VWN over NWG */
        {0, 1, 16, 2, 8, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4},    /* KDIMA over KWG */
        {0, 1, 32, 2, 32, 32, 128, 16, 16, 64, 1, 1, 0, 0, 4, 4},  /* 512 work-items */
        {0, 1, 64, 2, 16, 16, 128, 16, 16, 128, 1, 1, 0, 0, 4, 4}, /* 64 KiB */
    };
    for (size_t index = 0; index < COUNT_OF(invalid); index++)
        assert_false(xgemm_is_valid(invalid[index]));
}

/* A bowl whose bottom is `goal`. */
static double distance(const struct recipe *recipe, const struct recipe *goal)
{
    double sum = 1;
    for (size_t index = 0; index < XGEMM_PARAMETERS; index++)
        sum += fabs(log2((recipe->numbers[index] + 1.0) / (goal->numbers[index] + 1.0)));
    return sum;
}

static void assert_descends(enum tuned kind, struct recipe next, struct recipe goal, size_t tries)
{
    static struct candidates candidates;
    candidates = (struct candidates){.kind = kind};
    candidates.tried[candidates.count++] = (struct candidate_shape){next, INFINITY};
    while (candidates.count < tries && candidates_next(&candidates, &next)) {
        assert_true(tuning_admits(kind, &next));
        for (size_t index = 0; index < candidates.count; index++)
            assert_memory_not_equal(candidates.tried[index].recipe.numbers, next.numbers,
                                    sizeof next.numbers);
        candidates.tried[candidates.count++] =
            (struct candidate_shape){next, distance(&next, &goal)};
    }
    assert_memory_equal(candidates_fastest(&candidates)->recipe.numbers, goal.numbers,
                        sizeof goal.numbers);
}

static void searches_descend_from_a_default_that_failed(void **state)
{
    (void)state;
    assert_descends(TUNED_ONE_ROW, (struct recipe){METHOD_MATVEC, .numbers = {256, 32, 1, 2, 1}},
                    (struct recipe){.numbers = {128, 16, 2, 4, 1}}, 40);
    assert_descends(TUNED_BATCH, (struct recipe){METHOD_MATMUL, .numbers = {8, 4, 1}},
                    (struct recipe){.numbers = {2, 2, 2}}, 25);
    assert_descends(
        TUNED_CLBLAST, (struct recipe){.method = METHOD_CLBLAST},
        (struct recipe){.numbers = {0, 1, 32, 2, 16, 16, 128, 16, 16, 128, 1, 1, 0, 1, 8, 4}}, 60);
}

static void an_earlier_winner_is_tried_first(void **state)
{
    (void)state;
    static const struct candidates candidates = {
        .kind = TUNED_BATCH,
        .earlier_winner = {METHOD_MATMUL, .numbers = {1, 2, 4}},
        .tried = {{{METHOD_MATMUL, .numbers = {8, 4, 1}}, 1}},
        .count = 1};
    struct recipe next;
    assert_true(candidates_next(&candidates, &next));
    assert_memory_equal(next.numbers, candidates.earlier_winner.numbers, sizeof next.numbers);
}

static size_t course_width(enum tuned kind, const struct device *device, size_t memory)
{
    return layer_products_for(kind, &usual_layer, device, memory).products->extent.width;
}

static void the_layer_shrinks_for_slow_and_small_devices(void **state)
{
    (void)state;
    struct device device = {.type = DEVICE_GPU, .compute_units = 36, .max_allocation = 2 * GIB};
    assert_int_equal(course_width(TUNED_BATCH, &device, 8 * GIB), 4096);
    assert_int_equal(course_width(TUNED_ONE_ROW, &device, 128 * MIB), 2048);
    device.compute_units = 3;
    device.integrated = true;
    assert_int_equal(course_width(TUNED_ONE_ROW, &device, 2 * GIB), 4096);
    assert_int_equal(course_width(TUNED_BATCH, &device, 2 * GIB), 512);
    device.type = DEVICE_CPU;
    assert_int_equal(course_width(TUNED_ONE_ROW, &device, 8 * GIB), 512);
}

static void units_are_counted_alike_under_every_driver(void **state)
{
    (void)state;
    static const struct {
        enum driver driver;
        const char *name;
        uint32_t listed, units;
    } cards[] = {
        {DRIVER_AMD_APP, "gfx1031", 20, 40}, /* RX 6700 XT */
        {DRIVER_RUSTICL, "AMD Radeon RX 6700 XT (radeonsi, navi22, ACO)", 40, 40},
        {DRIVER_AMD_APP, "gfx906:sramecc+:xnack-", 60, 60},
        {DRIVER_INTEL, "Intel(R) UHD Graphics 630", 24, 3}, /* 192 lanes */
    };
    for (size_t index = 0; index < COUNT_OF(cards); index++) {
        struct device device = {.driver = cards[index].driver,
                                .type = DEVICE_GPU,
                                .compute_units = cards[index].listed};
        snprintf(device.name, sizeof device.name, "%s", cards[index].name);
        device_identify(&device);
        assert_int_equal(device_units(&device), cards[index].units);
    }
}

/* The limit on local memory under which format 1's files were written. */
static bool could_be_stored(const struct matvec_shape *shape, bool dot)
{
    size_t tile = shape->lanes * shape->steps, tokens = shape->tokens;
    size_t rows = shape->group / shape->lanes * shape->pairs * 2;
    size_t staged = tokens * (dot ? 3 * (tile + 4) : 9 * (tile + 1));
    size_t partial = size_min(tokens, 2) * (rows + 1) * (shape->lanes / 4 + 1);
    return shape->pairs * tokens <= shape->lanes &&
           size_max(staged, partial) * 16 + tokens * (tile + 1) * 8 <= 32768;
}

static void every_stored_shape_stays_valid(void **state)
{
    (void)state;
    for (uint32_t code = 0; code < 2 * 7 * 7 * 4 * 8 * 4; code++) {
        struct recipe recipe = {METHOD_MATVEC, code % 2 ? DOT_EMULATED : DOT_NONE,
                                .matvec = {4U << code / 2 % 7, 4U << code / 14 % 7,
                                           1U << code / 98 % 4, 1 + code / 392 % 8,
                                           1U << code / 3136}};
        if (recipe.matvec.lanes <= recipe.matvec.group && could_be_stored(&recipe.matvec, code % 2))
            assert_true(matvec_is_valid(&recipe));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_set_meets_the_constraints_and_is_reached),
        cmocka_unit_test(the_chip_decides_where_clblast_would_miss_it),
        cmocka_unit_test(each_constraint_refuses),
        cmocka_unit_test(units_are_counted_alike_under_every_driver),
        cmocka_unit_test(every_stored_shape_stays_valid),
        cmocka_unit_test(searches_descend_from_a_default_that_failed),
        cmocka_unit_test(an_earlier_winner_is_tried_first),
        cmocka_unit_test(the_layer_shrinks_for_slow_and_small_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
