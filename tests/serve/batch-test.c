/* Generations that step together, through the public API. Each must get the answer it gets alone.
 */
#include "tests/support/unit.h"

#include <clinfer/generation.h>

#include <string.h>

enum {
    SEQUENCES = 4,
    CONTEXT = 512,
    ANSWER = 10,
    LONG = 400,
};

static clinfer_model *model;
static clinfer_decoder *shared, *lonely;
static clinfer_error error;

struct prompt {
    int32_t ids[CONTEXT];
    size_t count;
};

static clinfer_decoder *make_decoder(size_t sequences, size_t batch)
{
    clinfer_device_options devices = {.size = sizeof devices, .platform = "cpu", .threads = 1};
    clinfer_decoder_options options = {
        .size = sizeof options,
        .context = CONTEXT,
        .sequences = sequences,
        .batch = batch,
        .key_type = "f32",
        .value_type = "f32",
        .devices = &devices,
    };
    clinfer_decoder *decoder;
    require_ok(clinfer_decoder_create(model, &options, &decoder, &error), &error);
    return decoder;
}

static int set_up(void **state)
{
    (void)state;
    require_ok(clinfer_model_load("tests/model/tiny.gguf", NULL, &model, &error), &error);
    shared = make_decoder(SEQUENCES, 0);
    lonely = make_decoder(1, 0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    clinfer_decoder_free(shared);
    clinfer_decoder_free(lonely);
    clinfer_model_free(model);
    return 0;
}

/* Prompts of different kinds agree in their first `common` tokens, and in none after them. */
static struct prompt make_prompt(size_t count, size_t common, size_t kind)
{
    struct prompt prompt = {.count = count};
    for (size_t i = 0; i < count; i++)
        prompt.ids[i] = (int32_t)(5 + (i * i + (i < common ? 0 : 1 + kind)) % 370);
    return prompt;
}

static const clinfer_generation_options greedy = {
    .size = sizeof greedy, .max_tokens = ANSWER, .ignore_end = true, .any_sequence = true};

static clinfer_generation *start(clinfer_decoder *decoder, const struct prompt *prompt)
{
    clinfer_generation *generation;
    require_ok(clinfer_generation_create(decoder, prompt->ids, prompt->count, &greedy, &generation,
                                         &error),
               &error);
    return generation;
}

static const clinfer_generation_state *state_of(const clinfer_generation *generation)
{
    return clinfer_generation_get_state(generation);
}

static void step(clinfer_generation *const *generations, size_t count)
{
    require_ok(clinfer_generation_step_together(generations, count, &error), &error);
}

static void finish_all(clinfer_generation *const *generations, size_t count)
{
    for (size_t i = 0; i < count; i++)
        while (!state_of(generations[i])->finish)
            step(generations, count);
}

/* Returns how many of the prompt's tokens were computed for it. */
static size_t check_and_free(clinfer_generation *generation, const struct prompt *prompt)
{
    clinfer_decoder_truncate(lonely, 0, 0);
    clinfer_generation *alone = start(lonely, prompt);
    finish_all(&alone, 1);
    assert_int_equal(state_of(generation)->token_count, ANSWER);
    assert_memory_equal(state_of(generation)->tokens, state_of(alone)->tokens,
                        ANSWER * sizeof(int32_t));
    assert_string_equal(state_of(generation)->text, state_of(alone)->text);
    size_t computed = prompt->count - state_of(generation)->prompt_reused;
    clinfer_generation_free(alone);
    clinfer_generation_free(generation);
    return computed;
}

static size_t answer_once(const struct prompt *prompt)
{
    clinfer_generation *generation = start(shared, prompt);
    finish_all(&generation, 1);
    return check_and_free(generation, prompt);
}

static void they_join_and_leave_at_any_batch_size(void **unused)
{
    (void)unused;
    static const size_t batches[] = {1, 3, 40, 512}, lengths[SEQUENCES] = {1, 90, 7, 30};
    for (size_t b = 0; b < sizeof batches / sizeof *batches; b++) {
        clinfer_decoder *decoder = make_decoder(SEQUENCES, batches[b]);
        clinfer_generation *generations[SEQUENCES];
        struct prompt prompts[SEQUENCES];
        for (size_t i = 0; i < SEQUENCES; i++) {
            prompts[i] = make_prompt(lengths[i], 0, i);
            generations[i] = start(decoder, &prompts[i]);
            step(generations, i + 1);
        }
        clinfer_generation_free(generations[1]);
        prompts[1] = make_prompt(20, 0, SEQUENCES);
        generations[1] = start(decoder, &prompts[1]);
        finish_all(generations, SEQUENCES);
        for (size_t i = 0; i < SEQUENCES; i++)
            check_and_free(generations[i], &prompts[i]);
        clinfer_decoder_free(decoder);
    }
}

static void a_step_of_many_answers_costs_the_ops_of_one(void **unused)
{
    (void)unused;
    clinfer_generation *generations[SEQUENCES];
    uint64_t ops[SEQUENCES];
    for (size_t i = 0; i < SEQUENCES; i++) {
        struct prompt prompt = make_prompt(5, 0, 10 + i);
        generations[i] = start(shared, &prompt);
        step(generations, i + 1);
        uint64_t before = clinfer_decoder_report(shared)->cpu_ops;
        step(generations, i + 1);
        ops[i] = clinfer_decoder_report(shared)->cpu_ops - before;
    }
    assert_true(ops[0] > 0 && ops[SEQUENCES - 1] == ops[0]);
    for (size_t i = 0; i < SEQUENCES; i++)
        clinfer_generation_free(generations[i]);
}

static void a_long_prompt_holds_up_neither_answers_nor_short_prompts(void **unused)
{
    (void)unused;
    struct prompt prompts[] = {make_prompt(6, 0, 20), make_prompt(LONG, 0, 21),
                               make_prompt(9, 0, 22)};
    clinfer_generation *generations[3] = {start(shared, &prompts[0])};
    step(generations, 1);
    generations[1] = start(shared, &prompts[1]);
    step(generations, 2);
    assert_int_equal(state_of(generations[0])->token_count, 2);
    assert_int_equal(state_of(generations[1])->prompt_done, 127);
    generations[2] = start(shared, &prompts[2]);
    step(generations, 3);
    assert_int_equal(state_of(generations[0])->token_count, 3);
    assert_int_equal(state_of(generations[2])->token_count, 1);
    assert_true(state_of(generations[1])->prompt_done < LONG);
    finish_all(generations, 3);
    for (size_t i = 0; i < 3; i++)
        check_and_free(generations[i], &prompts[i]);
}

static void prompts_that_come_together_compute_their_common_start_once(void **unused)
{
    (void)unused;
    static const size_t commons[] = {20, 300};
    for (size_t c = 0; c < 2; c++) {
        clinfer_generation *generations[SEQUENCES];
        struct prompt prompts[SEQUENCES];
        for (size_t i = 0; i < SEQUENCES; i++)
            clinfer_decoder_truncate(shared, i, 0);
        for (size_t i = 0; i < SEQUENCES; i++) {
            prompts[i] = make_prompt(commons[c] + 5, commons[c], i);
            generations[i] = start(shared, &prompts[i]);
        }
        finish_all(generations, SEQUENCES);
        size_t computed = 0;
        for (size_t i = 0; i < SEQUENCES; i++)
            computed += check_and_free(generations[i], &prompts[i]);
        assert_int_equal(computed, commons[c] + 5 * SEQUENCES);
    }
}

static void different_salts_share_nothing_even_in_one_batch(void **unused)
{
    (void)unused;
    clinfer_generation *generations[SEQUENCES];
    struct prompt prompt = make_prompt(20, 0, 30);
    clinfer_generation_options options = greedy;
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < SEQUENCES; i++) {
            options.cache_salt++;
            require_ok(clinfer_generation_create(shared, prompt.ids, prompt.count, &options,
                                                 &generations[i], &error),
                       &error);
        }
        /* Waiting a step for another's prompt would give it away too. */
        step(generations, SEQUENCES);
        for (size_t i = 0; i < SEQUENCES; i++)
            assert_int_equal(state_of(generations[i])->token_count, 1);
        finish_all(generations, SEQUENCES);
        for (size_t i = 0; i < SEQUENCES; i++)
            assert_int_equal(check_and_free(generations[i], &prompt), prompt.count);
    }
}

static void conversations_keep_their_sequences(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < SEQUENCES; i++)
        clinfer_decoder_truncate(shared, i, 0);
    for (size_t i = 0; i < SEQUENCES; i++) {
        struct prompt prompt = make_prompt(50, 40, i);
        assert_int_equal(answer_once(&prompt), i ? 10 : 50);
        assert_int_equal(answer_once(&prompt), 1);
    }
    for (size_t i = 0; i < SEQUENCES; i++) {
        struct prompt prompt = make_prompt(70, 40, i);
        assert_true(answer_once(&prompt) <= 20);
    }
}

static void mistakes_are_refused_before_they_reach_a_batch(void **unused)
{
    (void)unused;
    clinfer_generation *generations[SEQUENCES], *refused;
    const int32_t unknown[] = {5, 384};
    assert_int_equal(clinfer_generation_create(shared, unknown, 2, &greedy, &refused, &error),
                     CLINFER_ERROR_INPUT);
    struct prompt prompt = make_prompt(3, 0, 0);
    for (size_t i = 0; i < SEQUENCES; i++)
        generations[i] = start(shared, &prompt);
    assert_int_equal(clinfer_generation_create(shared, unknown, 1, &greedy, &refused, &error),
                     CLINFER_ERROR_INPUT);
    clinfer_generation *twice[] = {generations[0], generations[0]};
    assert_int_equal(clinfer_generation_step_together(twice, 2, &error), CLINFER_ERROR_INPUT);
    for (size_t i = 0; i < SEQUENCES; i++)
        clinfer_generation_free(generations[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_join_and_leave_at_any_batch_size),
        cmocka_unit_test(a_step_of_many_answers_costs_the_ops_of_one),
        cmocka_unit_test(a_long_prompt_holds_up_neither_answers_nor_short_prompts),
        cmocka_unit_test(prompts_that_come_together_compute_their_common_start_once),
        cmocka_unit_test(different_salts_share_nothing_even_in_one_batch),
        cmocka_unit_test(conversations_keep_their_sequences),
        cmocka_unit_test(mistakes_are_refused_before_they_reach_a_batch),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
