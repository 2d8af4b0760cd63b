/* Which blocks go to which device. */
#include "base/random.h"
#include "runtime/placement.h"
#include "tests/support/unit.h"

#include <string.h>

#define MAX_BLOCKS 16
#define ROOM(...) (size_t[]){__VA_ARGS__}, COUNT_OF(((size_t[]){__VA_ARGS__}))

static const struct placement_rules no_rules;

/* A model is a letter for each block: Embedding, Tied embedding, Layer, eXperts or Head. */
static struct block block_of(char letter)
{
    switch (letter) {
    case 'L':
        return (struct block){BLOCK_LAYER, 8, 2, false};
    case 'X':
        return (struct block){BLOCK_EXPERTS, 40, 0, false};
    case 'H':
        return (struct block){BLOCK_HEAD, 20, 0, false};
    default:
        return (struct block){BLOCK_EMBEDDING, 20, 0, letter == 'T'};
    }
}

/* A digit for each block: 0 for the CPU, or its device's number from 1. */
static const char *fit(const char *model, struct placement_rules rules, const size_t *room,
                       size_t device_count)
{
    static char digits[MAX_BLOCKS + 1];
    struct block blocks[MAX_BLOCKS] = {0};
    uint8_t backends[MAX_BLOCKS];
    size_t count = strlen(model);
    for (size_t index = 0; index < count; index++)
        blocks[index] = block_of(model[index]);
    placement_fit(&rules, room, device_count, blocks, count, backends);
    for (size_t index = 0; index < count; index++)
        digits[index] = (char)('0' + backends[index]);
    digits[count] = '\0';
    return digits;
}

static void the_embedding_leaves_first_and_then_the_first_layers(void **state)
{
    (void)state;
    assert_string_equal(fit("ELLLH", no_rules, ROOM(70)), "11111");
    assert_string_equal(fit("ELLLH", no_rules, ROOM(69)), "01111");
    assert_string_equal(fit("ELLLH", no_rules, ROOM(49)), "00111");
    assert_string_equal(fit("ELLLH", no_rules, ROOM(20)), "00001");
}

static void a_head_that_fits_nowhere_leaves_room_for_layers(void **state)
{
    (void)state;
    assert_string_equal(fit("ELLLH", no_rules, ROOM(19)), "00010");
}

static void nothing_fits(void **state)
{
    (void)state;
    assert_string_equal(fit("TLXLXH", no_rules, ROOM(9)), "000000");
    assert_string_equal(fit("TLXLXH", no_rules, ROOM(0, 0)), "000000");
    assert_string_equal(fit("ELLH", no_rules, NULL, 0), "0000");
    assert_string_equal(fit("T", no_rules, ROOM(0)), "0");
}

static struct placement_rules at_most(size_t layers)
{
    return (struct placement_rules){.limit_layers = true, .max_layers = layers};
}

static void a_layer_limit_takes_the_last_layers_and_then_the_head(void **state)
{
    (void)state;
    assert_string_equal(fit("ELLLH", at_most(0), ROOM(999)), "00000");
    assert_string_equal(fit("ELLLH", at_most(2), ROOM(999)), "00110");
    assert_string_equal(fit("TLLLH", at_most(3), ROOM(999)), "01110");
    assert_string_equal(fit("ELLLH", at_most(4), ROOM(999)), "11111");
    assert_string_equal(fit("ELXLXH", at_most(1), ROOM(999)), "000110");
    assert_string_equal(fit("ELLLH", at_most(99), ROOM(40)), "00111");
}

static void experts_leave_before_any_layer(void **state)
{
    (void)state;
    assert_string_equal(fit("ELXLXH", no_rules, ROOM(119)), "010111");
    assert_string_equal(fit("ELXLXH", no_rules, ROOM(40)), "010101");
    assert_string_equal(fit("ELXLXH", no_rules, ROOM(39)), "000101");
}

static void a_tied_embedding_is_free_beside_the_head(void **state)
{
    (void)state;
    assert_string_equal(fit("TLLLH", no_rules, ROOM(50)), "11111");
    assert_string_equal(fit("TLLLH", no_rules, ROOM(30, 20)), "21112");
    assert_string_equal(fit("TLLH", no_rules, ROOM(19, 19)), "0120");
}

static void a_second_device_is_used_when_needed_or_asked_for(void **state)
{
    (void)state;
    struct placement_rules spread = {.spread = true};
    assert_string_equal(fit("LLLLLLLL", no_rules, ROOM(80, 999)), "11111111");
    assert_string_equal(fit("LLLLLLLL", no_rules, ROOM(70, 70)), "11112222");
    assert_string_equal(fit("LLLLLLLL", spread, ROOM(300, 100)), "11111122");
    assert_string_equal(fit("LLLLLLLL", spread, ROOM(100, 200, 100)), "11222233");
    assert_string_equal(fit("TLLH", no_rules, ROOM(0, 999)), "2222");
}

static struct placement_rules shares(float first, float second)
{
    return (struct placement_rules){.shares = {first, second}};
}

static void shares_outrank_proportion_but_not_memory(void **state)
{
    (void)state;
    assert_string_equal(fit("LLLLLLLL", shares(1, 3), ROOM(999, 100)), "11222222");
    assert_string_equal(fit("LLLLLLLL", shares(0, 1), ROOM(999, 50)), "00022222");
    assert_string_equal(fit("LLLLLLLL", shares(1, 0), ROOM(999, 999)), "11111111");
    assert_string_equal(fit("LLLLLLLL", shares(3, 1), ROOM(30, 999)), "11122222");
}

static void no_device_is_overfilled_or_parts_experts_from_their_layer(void **state)
{
    (void)state;
    const char model[] = "ELXLXLXLXLXH";
    uint64_t random = 1;
    for (int trial = 0; trial < 2000; trial++) {
        size_t room[3], used[4] = {0};
        struct placement_rules rules = {.spread = trial % 2};
        for (size_t device = 0; device < COUNT_OF(room); device++) {
            room[device] = random_next(&random) % 160;
            rules.shares[device] = trial % 3 ? 0 : (float)(random_next(&random) % 4);
        }
        const char *digits = fit(model, rules, room, COUNT_OF(room));
        for (size_t index = 0; model[index]; index++) {
            struct block block = block_of(model[index]);
            used[digits[index] - '0'] += block.weight_bytes + block.state_bytes;
            if (index > 0 && block.kind == BLOCK_EXPERTS && digits[index] != '0')
                assert_int_equal(digits[index], digits[index - 1]);
        }
        for (size_t device = 0; device < COUNT_OF(room); device++)
            assert_true(used[1 + device] <= room[device]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_embedding_leaves_first_and_then_the_first_layers),
        cmocka_unit_test(a_head_that_fits_nowhere_leaves_room_for_layers),
        cmocka_unit_test(nothing_fits),
        cmocka_unit_test(a_layer_limit_takes_the_last_layers_and_then_the_head),
        cmocka_unit_test(experts_leave_before_any_layer),
        cmocka_unit_test(a_tied_embedding_is_free_beside_the_head),
        cmocka_unit_test(a_second_device_is_used_when_needed_or_asked_for),
        cmocka_unit_test(shares_outrank_proportion_but_not_memory),
        cmocka_unit_test(no_device_is_overfilled_or_parts_experts_from_their_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
