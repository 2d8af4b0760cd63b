/* The public model API, linked as a user's program would be. */
#include "tests/support/unit.h"

#include <clinfer/generation.h>

#include <string.h>

#define MODEL "tests/model/tiny.gguf"

enum {
    VOCABULARY = 384,
    CONTEXT = 96,
    BATCH = 8,
    ANSWER = 12,
};

static clinfer_model *model;
static clinfer_decoder *decoder;
static clinfer_tokens prompt;
static clinfer_error error;

static int set_up(void **state)
{
    (void)state;
    static const char text[] = "The sea is calm tonight";
    clinfer_decoder_options options = {
        .size = sizeof options,
        .context = CONTEXT,
        .sequences = 2,
        .batch = BATCH,
        .key_type = "f32",
        .value_type = "f32",
        .devices = &(clinfer_device_options){sizeof(clinfer_device_options), .platform = "cpu"},
    };
    require_ok(clinfer_model_load(MODEL, NULL, &model, &error), &error);
    require_ok(clinfer_model_tokenize(model, text, strlen(text), 0, &prompt, &error), &error);
    require_ok(clinfer_decoder_create(model, &options, &decoder, &error), &error);
    require(prompt.count > BATCH);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    clinfer_decoder_free(decoder);
    clinfer_model_free(model);
    clinfer_tokens_free(&prompt);
    return 0;
}

static clinfer_generation *start(size_t sequence, const int32_t *ids, size_t count)
{
    clinfer_generation_options options = {
        .size = sizeof options,
        .sequence = sequence,
        .max_tokens = ANSWER,
        .ignore_end = true,
    };
    clinfer_generation *generation;
    require_ok(clinfer_generation_create(decoder, ids, count, &options, &generation, &error),
               &error);
    return generation;
}

static const clinfer_generation_state *step_until(clinfer_generation *generation, size_t count)
{
    const clinfer_generation_state *state = clinfer_generation_get_state(generation);
    while (state->token_count < count)
        require_ok(clinfer_generation_step(generation, &error), &error);
    return state;
}

static bool keep_likeliest(void *user, size_t row, const float *logits)
{
    (void)row;
    int32_t best = 0;
    for (int32_t token = 1; token < VOCABULARY; token++) {
        bool ends = token == 2 || token == 4;
        best = !ends && logits[token] > logits[best] ? token : best;
    }
    *(int32_t *)user = best;
    return true;
}

/* Greedy decoding by hand, on sequence 1, of what follows `ids`. */
static void assert_greedy(const int32_t *ids, size_t count, const int32_t *answer, size_t length)
{
    clinfer_decoder_truncate(decoder, 1, 0);
    int32_t next = -1;
    for (size_t i = 0; i < count + length; i++) {
        if (i >= count)
            assert_int_equal(answer[i - count], next);
        clinfer_row row = {i < count ? ids[i] : next, 1, true};
        require_ok(clinfer_decoder_evaluate(decoder, &row, 1, keep_likeliest, &next, &error),
                   &error);
    }
}

static void a_generation_streams_the_greedy_answer(void **unused)
{
    (void)unused;
    clinfer_generation *generation = start(0, prompt.ids, prompt.count);
    const clinfer_generation_state *state = clinfer_generation_get_state(generation);
    require_ok(clinfer_generation_step(generation, &error), &error);
    assert_true(state->prompt_done == BATCH && state->token_count == 0);

    size_t streamed = 0;
    while (!state->finish) {
        require_ok(clinfer_generation_step(generation, &error), &error);
        assert_ptr_equal(state->piece, state->text + streamed);
        streamed += state->piece_size;
    }
    require_ok(clinfer_generation_step(generation, &error), &error);
    assert_true(state->finish == CLINFER_FINISH_MAX_TOKENS && state->token_count == ANSWER);
    assert_true(streamed > 0 && streamed == state->text_size && state->piece_size == 0);
    assert_greedy(prompt.ids, prompt.count, state->tokens, ANSWER);
    clinfer_generation_free(generation);
}

static void a_cancelled_generation_leaves_its_prefix(void **unused)
{
    (void)unused;
    clinfer_generation *generation = start(0, prompt.ids, prompt.count);
    step_until(generation, 3);
    clinfer_generation_free(generation);

    prompt.ids[5]++;
    generation = start(0, prompt.ids, prompt.count);
    const clinfer_generation_state *state = step_until(generation, ANSWER);
    assert_int_equal(state->prompt_reused, 5);
    assert_greedy(prompt.ids, prompt.count, state->tokens, ANSWER);
    clinfer_generation_free(generation);
}

static void an_answer_continues_after_another_prompt(void **unused)
{
    (void)unused;
    enum {
        KEPT = 3,
        WRITTEN = 4,
    };
    clinfer_generation *generation = start(0, prompt.ids, prompt.count);
    const clinfer_generation_state *state = step_until(generation, WRITTEN);
    int32_t joined[CONTEXT] = {0};
    memcpy(joined, prompt.ids, KEPT * sizeof *joined);
    memcpy(joined + KEPT, state->tokens, WRITTEN * sizeof *joined);

    assert_int_equal(clinfer_generation_replace_prompt(generation, joined, CONTEXT - WRITTEN, NULL),
                     CLINFER_ERROR_INPUT);
    require_ok(clinfer_generation_replace_prompt(generation, joined, KEPT, &error), &error);
    step_until(generation, ANSWER);
    assert_memory_equal(state->tokens, joined + KEPT, WRITTEN * sizeof *joined);
    assert_greedy(joined, KEPT + WRITTEN, state->tokens + WRITTEN, ANSWER - WRITTEN);
    clinfer_generation_free(generation);
}

static void a_generation_recovers_a_sequence_that_another_has_used(void **unused)
{
    (void)unused;
    clinfer_generation *first = start(0, prompt.ids, prompt.count);
    step_until(first, 3);
    clinfer_generation *second = start(0, prompt.ids + 3, prompt.count - 3);
    step_until(second, ANSWER);
    assert_greedy(prompt.ids, prompt.count, step_until(first, ANSWER)->tokens, ANSWER);
    clinfer_generation_free(first);
    clinfer_generation_free(second);
}

static bool refuse(void *user, size_t row, const float *logits)
{
    (void)user, (void)row, (void)logits;
    return false;
}

static void an_unknown_flag_is_an_error(void **unused)
{
    (void)unused;
    assert_int_equal(clinfer_model_tokenize(model, "a", 1, 1U << 20, &prompt, NULL),
                     CLINFER_ERROR_INPUT);
    assert_null(prompt.ids);
}

static void bad_rows_are_errors(void **unused)
{
    (void)unused;
    const clinfer_row bad[] = {{-1, 0, true}, {VOCABULARY, 0, true}, {5, 2, true}, {5, -1, true}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(clinfer_decoder_evaluate(decoder, bad + i, 1, NULL, NULL, NULL),
                         CLINFER_ERROR_INPUT);
    clinfer_row rows[CONTEXT + 1] = {{.wants_logits = true}};
    clinfer_decoder_truncate(decoder, 0, 0);
    assert_int_equal(clinfer_decoder_evaluate(decoder, rows, CONTEXT + 1, NULL, NULL, NULL),
                     CLINFER_ERROR_INPUT);
    assert_int_equal(clinfer_decoder_evaluate(decoder, rows, 1, refuse, NULL, NULL),
                     CLINFER_CANCELLED);
}

static void options_are_read_up_to_their_size(void **unused)
{
    (void)unused;
    clinfer_model *other;
    clinfer_model_options options = {.quantize = "q4_k", .vocabulary_only = true};
    assert_int_equal(clinfer_model_load(MODEL, &options, &other, &error), CLINFER_ERROR_INPUT);
    assert_non_null(strstr(error.why, "size"));
    options.size = sizeof options;
    assert_int_equal(clinfer_model_load(MODEL, &options, &other, &error), CLINFER_ERROR_INPUT);
    assert_non_null(strstr(error.why, "q4_k"));

    options.size = offsetof(clinfer_model_options, quantize);
    require_ok(clinfer_model_load(MODEL, &options, &other, &error), &error);
    assert_int_equal(clinfer_model_get_info(other)->vocabulary_size, VOCABULARY);
    clinfer_model_free(other);
}

static void a_vocabulary_cannot_be_run(void **unused)
{
    (void)unused;
    clinfer_model *vocabulary;
    clinfer_decoder *none;
    clinfer_model_options options = {.size = sizeof options, .vocabulary_only = true};
    require_ok(clinfer_model_load(MODEL, &options, &vocabulary, &error), &error);
    assert_int_equal(clinfer_decoder_create(vocabulary, NULL, &none, NULL), CLINFER_ERROR_INPUT);
    assert_null(none);
    clinfer_model_free(vocabulary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_generation_streams_the_greedy_answer, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_cancelled_generation_leaves_its_prefix, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_answer_continues_after_another_prompt, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_generation_recovers_a_sequence_that_another_has_used,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_rows_are_errors, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_unknown_flag_is_an_error, set_up, tear_down),
        cmocka_unit_test(options_are_read_up_to_their_size),
        cmocka_unit_test(a_vocabulary_cannot_be_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
