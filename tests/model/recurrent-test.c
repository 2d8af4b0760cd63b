/* Recurrent state cannot be taken back. Whatever a decoder reuses, guesses or loses, a generation
 * must still get the answer that a fresh one gives, token by token. */
#include "tests/support/unit.h"

#include "base/random.h"
#include "base/sizes.h"

#include <clinfer/generation.h>

#include <stdio.h>
#include <string.h>

enum {
    SEQUENCES = 3,
    CONTEXT = 256,
    ANSWER = 12,
    SYSTEM = 21,
    ROUNDS = 14,
};

static clinfer_error error;
static uint64_t seed = 1;

struct text {
    int32_t ids[CONTEXT];
    size_t count;
};

static size_t below(size_t limit)
{
    return (size_t)(random_next(&seed) % limit);
}

static clinfer_model *load(const char *family, const char *ending)
{
    char path[64];
    snprintf(path, sizeof path, "tests/model/%s.%s", family, ending);
    clinfer_model *model;
    require_ok(clinfer_model_load(path, NULL, &model, &error), &error);
    return model;
}

static clinfer_decoder *make_decoder(clinfer_model *model, clinfer_decoder_options options)
{
    const clinfer_device_options devices = {
        .size = sizeof devices, .platform = "cpu", .threads = 1};
    options.size = sizeof options;
    options.context = CONTEXT;
    options.key_type = options.value_type = "f32";
    options.devices = &devices;
    clinfer_decoder *decoder;
    require_ok(clinfer_decoder_create(model, &options, &decoder, &error), &error);
    return decoder;
}

static clinfer_generation *begin(clinfer_decoder *decoder, const struct text *prompt)
{
    const clinfer_generation_options greedy = {
        .size = sizeof greedy, .max_tokens = ANSWER, .ignore_end = true, .any_sequence = true};
    clinfer_generation *generation;
    require_ok(clinfer_generation_create(decoder, prompt->ids, prompt->count, &greedy, &generation,
                                         &error),
               &error);
    return generation;
}

static void finish(clinfer_generation **generations, size_t count)
{
    for (size_t i = 0; i < count; i++)
        while (!clinfer_generation_get_state(generations[i])->finish)
            require_ok(clinfer_generation_step_together(generations, count, &error), &error);
}

/* The next turn of a chat: it goes on, is taken from another, loses its end or loses old turns. */
static void edit(struct text *own, const struct text *other)
{
    size_t choice = below(5);
    if (choice == 0)
        *own = *other;
    if (choice == 1)
        own->count = size_max(SYSTEM, size_less(own->count, below(30)));
    if (choice == 2 || own->count > CONTEXT / 2) {
        size_t dropped = (own->count - SYSTEM) / 2;
        own->count -= dropped;
        memmove(own->ids + SYSTEM, own->ids + SYSTEM + dropped,
                (own->count - SYSTEM) * sizeof *own->ids);
    }
    for (size_t added = below(40); added > 0; added--)
        own->ids[own->count++] = (int32_t)(5 + below(370));
}

struct totals {
    size_t reused, drafted, accepted;
};

static void check_and_append(clinfer_model *model, clinfer_generation *generation,
                             struct text *text, struct totals *totals)
{
    clinfer_decoder *fresh = make_decoder(model, (clinfer_decoder_options){.no_speculation = true});
    clinfer_generation *alone = begin(fresh, text);
    finish(&alone, 1);
    const clinfer_generation_state *state = clinfer_generation_get_state(generation);
    assert_int_equal(state->token_count, ANSWER);
    assert_memory_equal(state->tokens, clinfer_generation_get_state(alone)->tokens,
                        ANSWER * sizeof(int32_t));
    memcpy(text->ids + text->count, state->tokens, ANSWER * sizeof(int32_t));
    text->count += ANSWER;
    totals->reused += state->prompt_reused;
    totals->drafted += state->drafted;
    totals->accepted += state->draft_accepted;
    clinfer_generation_free(alone);
    clinfer_generation_free(generation);
    clinfer_decoder_free(fresh);
}

/* The draft model is the model in four bits, so some of its guesses are right. */
static void chats_get_the_answers_of_a_fresh_decoder(void **state)
{
    clinfer_model *model = load(*state, "gguf"), *draft = load(*state, "q4_0.gguf");
    clinfer_decoder *decoder = make_decoder(
        model,
        (clinfer_decoder_options){.sequences = SEQUENCES, .batch = 32, .draft_model = draft});
    struct text chats[SEQUENCES];
    for (size_t i = 0; i < (size_t)SEQUENCES * SYSTEM; i++) {
        chats[i / SYSTEM].ids[i % SYSTEM] = (int32_t)(5 + i % SYSTEM);
        chats[i / SYSTEM].count = SYSTEM;
    }
    struct totals totals = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        clinfer_generation *generations[SEQUENCES];
        size_t count = round % 2 ? SEQUENCES : 1;
        for (size_t i = 0; i < count; i++) {
            edit(&chats[i], &chats[(i + 1) % SEQUENCES]);
            generations[i] = begin(decoder, &chats[i]);
        }
        finish(generations, count);
        for (size_t i = 0; i < count; i++)
            check_and_append(model, generations[i], &chats[i], &totals);
    }
    print_message("%zu reused, %zu of %zu guesses right\n", totals.reused, totals.accepted,
                  totals.drafted);
    assert_true(totals.reused > (size_t)2 * ROUNDS * SYSTEM);
    assert_in_range(totals.accepted, 1, totals.drafted - 1);
    clinfer_decoder_free(decoder);
    clinfer_model_free(draft);
    clinfer_model_free(model);
}

/* A snapshot where a prompt leaves another salt's text would show in what is reused later. */
static void no_snapshot_tells_of_another_salts_text(void **state)
{
    clinfer_model *model = load(*state, "gguf");
    clinfer_decoder *decoder = make_decoder(model, (clinfer_decoder_options){0});
    for (size_t turn = 0; turn < 3; turn++) {
        int32_t ids[100];
        for (size_t i = 0; i < COUNT_OF(ids); i++)
            ids[i] = (int32_t)(5 + i + (turn && i >= 30) + (turn == 2 && i >= 35));
        const clinfer_generation_options options = {
            .size = sizeof options, .max_tokens = 1, .cache_salt = turn > 0};
        clinfer_generation *generation;
        require_ok(
            clinfer_generation_create(decoder, ids, COUNT_OF(ids), &options, &generation, &error),
            &error);
        finish(&generation, 1);
        assert_int_equal(clinfer_generation_get_state(generation)->prompt_reused, 0);
        clinfer_generation_free(generation);
    }
    clinfer_decoder_free(decoder);
    clinfer_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(chats_get_the_answers_of_a_fresh_decoder, "qwen35"),
        cmocka_unit_test_prestate(chats_get_the_answers_of_a_fresh_decoder, "lfm2"),
        cmocka_unit_test_prestate(chats_get_the_answers_of_a_fresh_decoder, "nemotron-h"),
        cmocka_unit_test_prestate(no_snapshot_tells_of_another_salts_text, "lfm2"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
