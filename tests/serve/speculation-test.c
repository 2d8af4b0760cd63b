/* Guesses make no answer differ, whether they come from the text or from a draft model. */
#include "tests/support/unit.h"

#include <clinfer/generation.h>

#include <string.h>

enum {
    CONTEXT = 256,
    PROMPT = 24,
};

static clinfer_model *model;
static clinfer_decoder *plain, *copying, *drafting;
static clinfer_error error;
static const clinfer_device_options cpu = {.size = sizeof cpu, .platform = "cpu", .threads = 1};

static clinfer_decoder *make_decoder(bool no_speculation, const clinfer_model *draft)
{
    clinfer_decoder_options options = {
        .size = sizeof options,
        .context = CONTEXT,
        .sequences = 2,
        .key_type = "f32",
        .value_type = "f32",
        .devices = &cpu,
        .draft_model = draft,
        .no_speculation = no_speculation,
    };
    clinfer_decoder *decoder;
    require_ok(clinfer_decoder_create(model, &options, &decoder, &error), &error);
    return decoder;
}

static int set_up(void **state)
{
    (void)state;
    require_ok(clinfer_model_load("tests/model/tiny.gguf", NULL, &model, &error), &error);
    plain = make_decoder(true, NULL);
    copying = make_decoder(false, NULL);
    drafting = make_decoder(false, model);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    clinfer_decoder_free(plain);
    clinfer_decoder_free(copying);
    clinfer_decoder_free(drafting);
    clinfer_model_free(model);
    return 0;
}

struct outcome {
    int32_t tokens[CONTEXT];
    size_t count, drafted, accepted;
    clinfer_finish finish;
    int32_t next; /* the likeliest token once the caller appends to the sequence */
};

static bool keep_likeliest(void *best, size_t row, const float *logits)
{
    (void)row;
    for (int32_t token = 0; token < 384; token++)
        *(int32_t *)best = logits[token] > logits[*(int32_t *)best] ? token : *(int32_t *)best;
    return true;
}

/* From round to round the answer is left alone, given another prompt, joined by another answer, or
 * cut short. */
static struct outcome answer(clinfer_decoder *decoder, size_t round)
{
    int32_t prompt[PROMPT];
    for (size_t i = 0; i < PROMPT; i++)
        prompt[i] = (int32_t)(5 + (round * 7 + i % 6) % 370);
    clinfer_generation_options options = {
        .size = sizeof options,
        .max_tokens = round % 5 ? 60 + round : 0,
        .temperature = round % 3 ? 0.7F : 0,
        .top_k = round % 3 + 1,
        .presence_penalty = round % 2 ? -3 : 0, /* so that it repeats itself */
        .seed = round,
        .ignore_end = true,
    };
    clinfer_generation *both[2];
    for (; options.sequence < 2; options.sequence++)
        require_ok(clinfer_generation_create(decoder, prompt, PROMPT, &options,
                                             &both[options.sequence], &error),
                   &error);
    const clinfer_generation_state *state = clinfer_generation_get_state(both[0]);
    for (size_t step = 0; !state->finish && !(round % 4 == 3 && step == 45); step++) {
        if (round % 4 == 1 && step == 41)
            require_ok(clinfer_generation_replace_prompt(both[0], prompt + 1, PROMPT - 1, &error),
                       &error);
        size_t count = round % 4 == 2 && step % 20 > 14 ? 2 : 1;
        require_ok(clinfer_generation_step_together(both, count, &error), &error);
        assert_int_equal(state->token_count, step + 1);
    }
    struct outcome outcome = {.count = state->token_count,
                              .drafted = state->drafted,
                              .accepted = state->draft_accepted,
                              .finish = state->finish};
    memcpy(outcome.tokens, state->tokens, state->token_count * sizeof *state->tokens);
    clinfer_generation_free(both[0]);
    clinfer_generation_free(both[1]);
    require_ok(clinfer_decoder_evaluate(decoder, &(clinfer_row){.token = 9, .wants_logits = true},
                                        1, keep_likeliest, &outcome.next, &error),
               &error);
    return outcome;
}

static struct outcome compare(clinfer_decoder *decoder)
{
    struct outcome total = {0};
    for (size_t round = 0; round < 24; round++) {
        struct outcome expected = answer(plain, round), outcome = answer(decoder, round);
        assert_int_equal(expected.drafted, 0);
        assert_int_equal(outcome.count, expected.count);
        assert_memory_equal(outcome.tokens, expected.tokens, sizeof outcome.tokens);
        assert_int_equal(outcome.finish, expected.finish);
        assert_int_equal(outcome.next, expected.next);
        total.count += outcome.count;
        total.drafted += outcome.drafted;
        total.accepted += outcome.accepted;
    }
    return total;
}

static void guesses_from_the_text_change_no_token(void **state)
{
    (void)state;
    struct outcome total = compare(copying);
    assert_in_range(total.accepted, total.count / 10, total.drafted - 20);
    assert_true(clinfer_decoder_report(copying)->cpu_ops < clinfer_decoder_report(plain)->cpu_ops);
}

/* The model drafts for itself, and with the same seed even its samples are right. */
static void a_draft_model_changes_no_token(void **state)
{
    (void)state;
    struct outcome total = compare(drafting);
    assert_in_range(total.accepted, total.count / 3, total.drafted);
    assert_true(total.accepted > total.drafted * 8 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guesses_from_the_text_change_no_token),
        cmocka_unit_test(a_draft_model_changes_no_token),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
