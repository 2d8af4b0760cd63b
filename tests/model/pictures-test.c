/* Pictures in a decoder's sequences: however the work is cut, lost or shared, the logits are those
 * of one evaluation, which pictures_test.py compares with transformers. */
#include "tests/model/decoder_rig.h"

#include "model/language/fit.h"
#include "model/language/loaded.h"

#define TEXT ((size_t)70) /* tokens before, between and after the two pictures */
#define SIDE 72
#define TOLERANCE 2e-4

struct prompt {
    clinfer_picture *pictures[2];
    int32_t tokens[1024];
    size_t count;
};

static clinfer_picture *make_picture(unsigned seed)
{
    static uint8_t pixels[SIDE * SIDE * CHANNELS];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i / 997 + i % 3 * seed * 50);
    clinfer_picture *picture;
    clinfer_error error;
    require_ok(gallery_add(model->gallery, model->vision,
                           &(clinfer_encoder_image){pixels, SIDE, SIDE}, &picture, &error),
               &error);
    return picture;
}

static struct prompt make_prompt(unsigned first, unsigned second)
{
    struct prompt prompt = {.pictures = {make_picture(first), make_picture(second)}};
    for (size_t part = 0; part < 3; part++) {
        for (size_t i = 0; i < TEXT; i++, prompt.count++)
            prompt.tokens[prompt.count] = (int32_t)((i * i + part) % VOCABULARY);
        for (size_t i = 0; part < 2 && i < picture_tokens(prompt.pictures[part]); i++)
            prompt.tokens[prompt.count++] = prompt.pictures[part]->token;
    }
    return prompt;
}

static void free_prompt(struct prompt *prompt)
{
    picture_release(prompt->pictures[0]);
    picture_release(prompt->pictures[1]);
}

static void compute_plainly(const struct prompt *prompt, float *expected)
{
    struct rig rig;
    float *logits;
    start(&rig, GIB, true, (struct decoder_options){0});
    require_ok(append(&rig, 0, prompt->tokens, prompt->count, &logits), &rig.error);
    assert_int_equal(scheduler_report(rig.scheduler).cpu_ops, 0);
    memcpy(expected, logits, VOCABULARY * sizeof *logits);
    stop(&rig);
}

static double distance(const float *logits, const float *expected)
{
    double most = 0;
    for (size_t i = 0; i < VOCABULARY; i++)
        most += pow((double)logits[i] - expected[i], 2) / VOCABULARY;
    return sqrt(most);
}

/* Evaluates what the sequence lacks of the prompt. */
static void finish(struct rig *rig, size_t sequence, const struct prompt *prompt,
                   const float *expected)
{
    float *logits;
    size_t held = decoder_length(rig->decoder, sequence);
    require_ok(append(rig, sequence, prompt->tokens + held, prompt->count - held, &logits),
               &rig->error);
    assert_true(distance(logits, expected) < TOLERANCE);
}

static void any_batch_size_gives_the_same(const struct prompt *prompt, const float *expected)
{
    struct rig rig;
    for (size_t batch = 1; batch < 100; batch = 6 * batch + 1) {
        start(&rig, GIB, true, (struct decoder_options){.batch = batch});
        finish(&rig, 0, prompt, expected);
        stop(&rig);
    }
}

static void a_fault_at_any_time_is_mended(const struct prompt *prompt, const float *expected)
{
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){0});
    finish(&rig, 0, prompt, expected);
    size_t runs = SIZE_MAX - fake.runs_left;
    stop(&rig);
    for (size_t eighth = 0; eighth < 8; eighth++) {
        start(&rig, GIB, false, (struct decoder_options){0});
        fake.runs_left = runs * eighth / 8 + 2;
        finish(&rig, 0, prompt, expected);
        assert_int_equal(scheduler_report(rig.scheduler).fallback_count, 1);
        stop(&rig);
    }
}

static void a_sequence_resumes_within_a_picture(const struct prompt *prompt, const float *expected)
{
    struct rig rig;
    start(&rig, GIB, false, (struct decoder_options){.sequences = 2});
    finish(&rig, 0, prompt, expected);
    require_ok(decoder_copy(rig.decoder, 0, 1, TEXT + 20, &rig.error), &rig.error);
    finish(&rig, 1, prompt, expected);
    decoder_truncate(rig.decoder, 0, prompt->count - TEXT - 3);
    finish(&rig, 0, prompt, expected);
    decoder_truncate(rig.decoder, 0, prompt->count - TEXT - 30);
    fake.runs_left = 0;
    finish(&rig, 0, prompt, expected);
    stop(&rig);
}

static void only_equal_pictures_are_shared(const struct prompt *prompt, const float *expected)
{
    struct rig rig;
    struct prompt other = make_prompt(1, 3);
    float others[VOCABULARY];
    compute_plainly(&other, others);
    assert_true(distance(others, expected) > 10 * TOLERANCE);
    start(&rig, GIB, true, (struct decoder_options){0});
    finish(&rig, 0, &other, others);
    free_prompt(&other);
    size_t common = decoder_common(rig.decoder, 0, prompt->tokens, prompt->count);
    assert_int_equal(common, 2 * TEXT + picture_tokens(prompt->pictures[0]));
    /* The sequence holds its pictures, so the same pixels get the same token again. */
    other = make_prompt(1, 3);
    assert_int_equal(decoder_common(rig.decoder, 0, other.tokens, other.count), other.count);
    free_prompt(&other);
    decoder_truncate(rig.decoder, 0, common);
    assert_int_equal(append(&rig, 0, other.tokens + common, other.count - common, NULL),
                     CLINFER_ERROR_INPUT);
    assert_non_null(strstr(rig.error.why, "a picture that was freed"));
    finish(&rig, 0, prompt, expected);
    stop(&rig);
}

static void an_evicted_sequence_is_computed_again(const struct prompt *prompt,
                                                  const float *expected)
{
    struct rig rig;
    struct decoder_options options = {.context = 448, .sequences = 2, .fit_sequences = true};
    start(&rig, GIB, true, options);
    struct cache *cache = decoder_cache(rig.decoder);
    cache->fit->most_pages[CACHE_FULL] = cache->fit->cache.pages[CACHE_FULL];
    require_ok(append(&rig, 0, prompt->tokens, prompt->count - 1, NULL), &rig.error);
    finish(&rig, 1, prompt, expected);
    assert_true(cache->sequences[0].length < 2 * TEXT);
    finish(&rig, 0, prompt, expected);
    stop(&rig);
}

static void bad_rows_change_nothing(const struct prompt *prompt, const float *expected)
{
    struct rig rig;
    struct prompt cut = *prompt;
    cut.tokens[TEXT + 5] = 1;
    start(&rig, GIB, true, (struct decoder_options){0});
    assert_int_equal(append(&rig, 0, cut.tokens, cut.count, NULL), CLINFER_ERROR_INPUT);
    if (decoder_needs_whole_pictures(rig.decoder))
        assert_int_equal(append(&rig, 0, prompt->tokens, TEXT + 5, NULL), CLINFER_ERROR_INPUT);
    finish(&rig, 0, prompt, expected);
    stop(&rig);
}

static void check_family(void **state)
{
    clinfer_error error;
    require_ok(model_load(*state, &(struct model_options){.pictures = true}, &model, &error),
               &error);
    require(model->vision);
    struct prompt prompt = make_prompt(1, 2);
    float expected[VOCABULARY];
    compute_plainly(&prompt, expected);
    any_batch_size_gives_the_same(&prompt, expected);
    a_fault_at_any_time_is_mended(&prompt, expected);
    a_sequence_resumes_within_a_picture(&prompt, expected);
    only_equal_pictures_are_shared(&prompt, expected);
    an_evicted_sequence_is_computed_again(&prompt, expected);
    bad_rows_change_nothing(&prompt, expected);
    free_prompt(&prompt);
    assert_null(model->gallery->pictures);
    model_free(model);
}

#define FAMILY(family)                                                                             \
    {                                                                                              \
        family, check_family, NULL, NULL, (char[])                                                 \
        {                                                                                          \
            "tests/model/pictures/" family ".gguf"                                                 \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {FAMILY("qwen3vl"), FAMILY("qwen35"), FAMILY("gemma3")};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
