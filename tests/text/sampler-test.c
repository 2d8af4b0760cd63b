#include "tests/text/fixtures.h"

#include "base/random.h"
#include "base/sizes.h"
#include "text/search/search.h"

#include <math.h>
#include <stdlib.h>

#define COUNT 5
#define DRAWS 20000

static const struct sampler_options plain = {.temperature = 1, .top_p = 1, .repeat_penalty = 1};

static struct sampler *create(struct sampler_options options, size_t count)
{
    struct sampler *sampler = malloc(sizeof *sampler);
    clinfer_error error;
    require_ok(sampler_start(sampler, &options, count, &error), &error);
    return sampler;
}

static void destroy(struct sampler *sampler)
{
    sampler_release(sampler);
    free(sampler);
}

static int32_t choose(struct sampler *sampler, float *logits)
{
    static const int32_t tokens[] = {3, 1, 1, 77, -1};
    struct next_token choice;
    const struct history history = {tokens, COUNT_OF(tokens), 0};
    assert_int_equal(sampler_choose(sampler, logits, history, &choice, 1), 1);
    return choice.token;
}

static int32_t choose_among(struct sampler_options options, float *logits, size_t count)
{
    struct sampler *sampler = create(options, count);
    int32_t token = choose(sampler, logits);
    destroy(sampler);
    return token;
}

static int32_t choose_once(struct sampler_options options, float logits[COUNT])
{
    return choose_among(options, logits, COUNT);
}

/* The model's probabilities are 0.1, 0.4, 0.05, 0.3 and 0.15. Counts must lie within four standard
 * deviations of `weights`, which leaves none for a token that is cut. */
static void expect_weights(struct sampler_options options, const double weights[COUNT])
{
    float logits[COUNT] = {logf(2), logf(8), 0, logf(6), logf(3)};
    struct sampler *sampler = create(options, COUNT);
    double counts[COUNT] = {0}, total = 0;
    for (size_t i = 0; i < DRAWS; i++)
        counts[choose(sampler, logits)]++;
    for (size_t i = 0; i < COUNT; i++)
        total += weights[i];
    for (size_t i = 0; i < COUNT; i++) {
        double share = weights[i] / total;
        assert_true(fabs(counts[i] - DRAWS * share) <= 4 * sqrt(DRAWS * share * (1 - share)));
    }
    destroy(sampler);
}

static void each_option_shapes_the_distribution(void **state)
{
    (void)state;
    struct sampler_options options = plain;
    expect_weights(options, (double[]){2, 8, 1, 6, 3});
    options.temperature = 0.5F;
    expect_weights(options, (double[]){4, 64, 1, 36, 9});
    options.top_p = 0.8F; /* measured before the temperature */
    expect_weights(options, (double[]){0, 64, 0, 36, 9});
    options.top_k = 3; /* and after top-k: 14 of 17 */
    expect_weights(options, (double[]){0, 64, 0, 36, 0});
    options.top_p = 0;
    expect_weights(options, (double[]){0, 1, 0, 0, 0});
    options = plain;
    options.min_p = 0.2F;
    options.top_k = 99;
    expect_weights(options, (double[]){2, 8, 0, 6, 3});
    options = plain;
    options.repeat_penalty = 3; /* once for token 1; token 3 is too far back */
    options.repeat_last_n = 4;
    options.banned = (int32_t[]){4, 99};
    options.banned_count = 2;
    expect_weights(options, (double[]){2, 2, 1, 6, 0});
}

static void greedy_takes_the_first_best(void **state)
{
    (void)state;
    struct sampler_options greedy = plain;
    greedy.temperature = 0;
    assert_int_equal(choose_once(greedy, (float[]){-3, -1, -1.5F, -1, -2}), 1);
    greedy.repeat_penalty = 2;
    greedy.repeat_last_n = SIZE_MAX;
    assert_int_equal(choose_once(greedy, (float[]){-3, -1, -1.5F, -1, -2}), 2);
}

static void nan_is_never_chosen(void **state)
{
    (void)state;
    struct sampler_options options = plain;
    for (int temperature = 0; temperature < 2; temperature++) {
        options.temperature = (float)temperature;
        assert_int_equal(choose_once(options, (float[]){NAN, -INFINITY, -1e30F, NAN, NAN}), 2);
        assert_int_equal(choose_once(options, (float[]){NAN, 1, 2, INFINITY, INFINITY}), 3);
    }
    struct sampler *sampler = create(plain, 2);
    struct next_token choice;
    assert_int_equal(sampler_choose(sampler, (float[]){NAN, NAN}, (struct history){0}, &choice, 1),
                     0);
    destroy(sampler);
}

static void a_seed_repeats_and_top_k_holds_on_a_large_vocabulary(void **state)
{
    (void)state;
    static float logits[150000];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(logits); i++)
        logits[i] = (float)random_unit(&random) + (i % 3750 == 7 ? 1.0F : 0.0F);
    struct sampler_options options = plain;
    options.top_k = 40;
    struct sampler *first = create(options, COUNT_OF(logits)),
                   *same = create(options, COUNT_OF(logits));
    options.seed++;
    struct sampler *other = create(options, COUNT_OF(logits));
    int differences = 0;
    for (int i = 0; i < 20; i++) {
        int32_t token = choose(first, logits);
        assert_int_equal(token % 3750, 7);
        assert_int_equal(token, choose(same, logits));
        differences += token != choose(other, logits);
    }
    assert_true(differences > 10);
    destroy(first);
    destroy(same);
    destroy(other);
}

static void bad_options_are_named(void **state)
{
    (void)state;
    static const struct {
        struct sampler_options options;
        const char *words;
    } cases[] = {
        {{.temperature = NAN, .repeat_penalty = 1}, "temperature"},
        {{.top_p = 1.5F, .repeat_penalty = 1}, "top-p"},
        {{.min_p = -1, .repeat_penalty = 1}, "min-p"},
        {{.repeat_penalty = 0}, "penalty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampler sampler;
        clinfer_error error;
        expect_error(sampler_start(&sampler, &cases[i].options, COUNT, &error), &error,
                     CLINFER_ERROR_INPUT, cases[i].words);
    }
}

/* By OpenAI's formula: logit - count * frequency - (count > 0) * presence. */
static void earlier_choices_are_penalised(void **state)
{
    (void)state;
    float logits[COUNT] = {4, 2.75F, 0, 1.4F, -1};
    const int32_t expected[] = {0, 1, 0, 0, 3, 0, 1};
    struct sampler_options options = plain;
    options.temperature = 0;
    options.presence_penalty = 1;
    options.frequency_penalty = 0.6F;
    options.log_probabilities = true;
    struct sampler *sampler = create(options, COUNT);
    int32_t history[1 + COUNT_OF(expected)] = {0}; /* the prompt's token does not count */
    double total = 0;
    for (size_t i = 0; i < COUNT; i++)
        total += exp((double)logits[i]);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        struct next_token choice;
        assert_int_equal(
            sampler_choose(sampler, logits, (struct history){history, i + 1, i}, &choice, 1), 1);
        assert_int_equal(history[i + 1] = choice.token, expected[i]);
        assert_true(fabs(choice.log_probability - (logits[expected[i]] - log(total))) < 1e-6);
    }
    destroy(sampler);
}

static void weights_sum_as_libm_has_them(void **state)
{
    (void)state;
    float logits[1003];
    for (size_t i = 0; i < COUNT_OF(logits); i++) {
        logits[i] = 3 - (float)(i * i) / 7000;
        double one = exp(((double)logits[i] - 3) / 2);
        assert_true(fabs(logits_weigh(logits + i, 1, 3, 2) - one) <= 1e-5 * one + 1e-37);
    }
    logits[5] = NAN;
    logits[1001] = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < COUNT_OF(logits); i++)
        total += isnan(logits[i]) ? 0 : exp(((double)logits[i] - 3) / 0.5);
    assert_true(fabs(logits_weigh(logits, COUNT_OF(logits), 3, 0.5F) / total - 1) < 1e-6);
    assert_true(logits_weigh(logits, COUNT_OF(logits), 3, 1e-44F) == 1);
}

static void a_draw_reaches_every_part_of_a_large_vocabulary(void **state)
{
    (void)state;
    enum {
        SIZE = 5003,
        TRIES = 4000
    };
    static float logits[SIZE];
    const int32_t likely[] = {0, 31, 32, SIZE - 1};
    size_t counts[SIZE] = {0};
    for (size_t i = 0; i < SIZE; i++)
        logits[i] = -40;
    for (size_t i = 0; i < COUNT_OF(likely); i++)
        logits[likely[i]] = logf((float)i + 1);
    struct sampler *sampler = create(plain, SIZE);
    for (size_t i = 0; i < TRIES; i++)
        counts[choose(sampler, logits)]++;
    for (size_t i = 0; i < COUNT_OF(likely); i++) {
        double share = ((double)i + 1) / 10;
        assert_true(fabs((double)counts[likely[i]] - TRIES * share) <
                    4 * sqrt(TRIES * share * (1 - share)));
    }
    destroy(sampler);
}

static void the_best_and_the_softmax_agree_with_plain_loops(void **state)
{
    (void)state;
    float logits[1003];
    uint64_t random = 1;
    for (size_t token = 0; token < COUNT_OF(logits); token++)
        logits[token] = (float)random_unit(&random) * 30 - (token < 600 ? 20.0F : 50.0F);
    logits[500] = logits[1002] = 12;
    logits[40] = 11;
    logits[41] = NAN;
    logits[42] = -INFINITY;
    double total = 0;
    for (size_t token = 0; token < COUNT_OF(logits); token++)
        total += isnan(logits[token]) ? 0 : exp((double)logits[token]);
    struct sampler *sampler = create(
        (struct sampler_options){.repeat_penalty = 1, .log_probabilities = true}, COUNT_OF(logits));
    const int32_t expected[] = {500, 1002, 40};
    struct next_token choices[COUNT_OF(expected)];
    assert_int_equal(sampler_choose(sampler, logits, (struct history){0}, choices, 3), 3);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(choices[i].token, expected[i]);
        assert_true(fabs(choices[i].log_probability - (logits[expected[i]] - log(total))) < 1e-5);
    }
    assert_int_equal(logits_best(logits, COUNT_OF(logits)).id, 500);
    destroy(sampler);
}

static int compare_best_first(const void *left, const void *right)
{
    const struct scored_token *a = left, *b = right;
    return a->logit != b->logit ? (a->logit < b->logit ? 1 : -1) : a->id - b->id;
}

#define PICK(...)                                                                                  \
    ((const float[]){__VA_ARGS__})[random_next(&random) % COUNT_OF(((const float[]){__VA_ARGS__}))]

/* The history is the likeliest tokens, so that penalties bring up those behind them. */
static void the_needed_logits_give_the_choice_that_all_would(void **state)
{
    (void)state;
    uint64_t random = 1;
    size_t compared = 0, without_top_k = 0;
    for (size_t round = 0; round < 4000; round++) {
        float logits[200];
        struct scored_token best[COUNT_OF(logits)];
        for (int32_t id = 0; id < (int32_t)COUNT_OF(logits); id++) {
            logits[id] =
                random_next(&random) % 16 ? (float)(random_next(&random) % 64) / 16 - 3 : NAN;
            best[id] = (struct scored_token){fmaxf(logits[id], -INFINITY), id};
        }
        qsort(best, COUNT_OF(best), sizeof *best, compare_best_first);
        int32_t tokens[12];
        for (size_t i = 0; i < COUNT_OF(tokens); i++)
            tokens[i] = best[round % 2 ? COUNT_OF(tokens) + 1 - i : random_next(&random) % 20].id;
        const struct history history = {tokens, COUNT_OF(tokens), round % COUNT_OF(tokens)};
        struct sampler_options options = {.seed = round,
                                          .banned = (int32_t[]){best[0].id, best[1].id}};
        options.temperature = PICK(0, 0.8F, 5);
        options.top_k = (size_t)PICK(0, 1, 3, 40);
        options.top_p = PICK(0.5F, 0.99F, 1);
        options.min_p = PICK(0, 0.8F);
        options.repeat_penalty = PICK(1, 1, 3, 0.5F);
        options.repeat_last_n = (size_t)PICK(0, 5, 64);
        options.presence_penalty = PICK(0, 0, 2, -1);
        options.frequency_penalty = PICK(0, 0, 1.5F, -1);
        options.banned_count = (size_t)PICK(0, 2);
        options.log_probabilities = round % 3 == 0;
        options.likeliest_count = round % 6 == 0 ? 20 : 0;
        options.biases = &(clinfer_token_bias){best[2].id, PICK(-2, -2, 1)};
        options.bias_count = round % 5 == 0;
        struct sampler *whole = create(options, COUNT_OF(logits)),
                       *part = create(options, COUNT_OF(logits));
        struct logits_summary summary = {best, size_min(sampler_wants(part, history).count, 128),
                                         0};
        for (size_t id = 0; id < COUNT_OF(logits); id++)
            summary.total += exp((double)best[id].logit);
        struct next_token expected, got;
        assert_int_equal(sampler_choose(whole, logits, history, &expected, 1), 1);
        if (sampler_choose_from_summary(part, summary, history, &got)) {
            assert_int_equal(got.token, expected.token);
            assert_int_equal(part->options.seed, whole->options.seed);
            assert_true(!options.log_probabilities ||
                        fabsf(got.log_probability - expected.log_probability) < 1e-4F);
            assert_int_equal(part->likeliest_count, options.likeliest_count);
            for (size_t i = 0; i < options.likeliest_count; i++)
                assert_int_equal(part->likeliest[i].token, whole->likeliest[i].token);
            compared++;
            without_top_k += options.temperature > 0 && !options.top_k;
        } else {
            assert_int_equal(part->options.seed, round);
        }
        destroy(whole);
        destroy(part);
    }
    assert_true(compared > 1000 && without_top_k > 100);
}

/* It allows one token in `period`. */
struct sieve {
    int32_t period;
    size_t count, *masks;
};

static bool sieve_allows(const void *constraint, int32_t token)
{
    return token % ((const struct sieve *)constraint)->period == 0;
}

static void sieve_mask(const void *constraint, struct history history, float *logits)
{
    (void)history;
    const struct sieve *sieve = constraint;
    ++*sieve->masks;
    for (int32_t token = 0; (size_t)token < sieve->count; token++)
        logits[token] = sieve_allows(sieve, token) ? logits[token] : -INFINITY;
}

static void a_late_mask_gives_the_choice_of_an_early_one(void **state)
{
    (void)state;
    uint64_t random = 1;
    size_t masks = 0, unused = 0, rounds = 3000;
    for (size_t round = 0; round < rounds; round++) {
        float logits[600], masked[COUNT_OF(logits)], spread = PICK(0.5F, 2, 5);
        for (size_t id = 0; id < COUNT_OF(logits); id++)
            masked[id] = logits[id] = -spread * (float)log(1e-9 + random_unit(&random));
        struct sieve sieve = {(int32_t)PICK(1, 2, 7, 100), COUNT_OF(logits), &unused};
        struct sampler_options options = {.seed = round, .mask = sieve_mask, .constraint = &sieve};
        options.temperature = PICK(0, 0.8F, 5);
        options.top_k = (size_t)PICK(0, 3, 40, 40);
        options.top_p = options.top_k ? PICK(0.5F, 0.95F, 1) : PICK(0.5F, 0.95F);
        options.min_p = PICK(0, 0.05F);
        options.repeat_penalty = PICK(1, 3);
        options.repeat_last_n = 64;
        int32_t expected = choose_among(options, masked, COUNT_OF(logits));
        options.allows = sieve_allows;
        sieve.masks = &masks;
        assert_int_equal(choose_among(options, logits, COUNT_OF(logits)), expected);
    }
    assert_true(masks > 0 && masks < rounds / 2);

    /* Uncut, it draws again after a refusal. */
    struct sampler_options options = plain;
    options.mask = sieve_mask;
    options.allows = sieve_allows;
    options.constraint = &(struct sieve){2, COUNT, &unused};
    expect_weights(options, (double[]){2, 0, 1, 0, 3});
    options.top_p = 0.8F;
    options.temperature = 0.5F;
    expect_weights(options, (double[]){4, 0, 0, 0, 9});
    options.constraint = &(struct sieve){1, COUNT, &unused};
    expect_weights(options, (double[]){0, 64, 0, 36, 9});
}

/* The weights fall as a power of their rank, as a model's do, so some lie outside the summary. */
static void a_constraint_seldom_makes_top_p_read_the_row(void **state)
{
    (void)state;
    uint64_t random = 1;
    size_t rows[2] = {0}, unused = 0, rounds = 600;
    for (size_t round = 0; round < 2 * rounds; round++) {
        static float logits[2000];
        static struct scored_token best[COUNT_OF(logits)];
        struct logits_summary summary = {best, 128, 0};
        for (int32_t id = 0; id < (int32_t)COUNT_OF(logits); id++) {
            logits[id] = -1.5F * (float)log(1e-9 + random_unit(&random));
            best[id] = (struct scored_token){logits[id], id};
            summary.total += exp((double)logits[id]);
        }
        qsort(best, COUNT_OF(best), sizeof *best, compare_best_first);
        struct sampler_options options = plain;
        options.seed = round;
        options.top_p = 0.9F;
        options.mask = round % 2 ? sieve_mask : NULL;
        options.allows = round % 2 ? sieve_allows : NULL;
        options.constraint = &(struct sieve){round % 8 == 1 ? 2 : 1, COUNT_OF(logits), &unused};
        struct sampler *sampler = create(options, COUNT_OF(logits));
        struct next_token got;
        if (sampler_choose_from_summary(sampler, summary, (struct history){0}, &got))
            assert_int_equal(got.token, choose_among(options, logits, COUNT_OF(logits)));
        else
            rows[round % 2]++;
        destroy(sampler);
    }
    assert_in_range(rows[1], 1, rows[0] + rounds / 5);
}

static void biases_move_the_choice_but_not_the_reported_odds(void **state)
{
    (void)state;
    struct sampler_options options = plain;
    options.biases = (clinfer_token_bias[]){{1, -INFINITY}, {2, logf(5)}};
    options.bias_count = 2;
    expect_weights(options, (double[]){2, 0, 5, 6, 3});
    options.temperature = 0;
    options.log_probabilities = true;
    options.likeliest_count = 2;
    struct sampler *sampler = create(options, COUNT);
    assert_int_equal(choose(sampler, (float[]){logf(2), logf(8), 0, logf(6), logf(3)}), 3);
    assert_int_equal(sampler->likeliest_count, 2);
    assert_int_equal(sampler->likeliest[0].token, 1);
    assert_float_equal(sampler->likeliest[0].log_probability, logf(0.4F), 1e-5);
    assert_float_equal(sampler->likeliest[1].log_probability, logf(0.3F), 1e-5);
    destroy(sampler);
}

enum {
    END = 2
};

static void forbid_repeats(const void *constraint, struct history history, float *logits)
{
    (void)constraint;
    if (history.count)
        logits[history.tokens[history.count - 1]] = -INFINITY;
}

/* The model's probabilities depend on the last token alone. */
static void expect_search(struct sampler_options options, size_t width, const char *tokens,
                          double probability)
{
    static const float odds[][3] = {{0.4F, 0.35F, 0.25F}, {0.04F, 0.06F, 0.9F}, {0.6F, 0.4F, 0}};
    struct search *search;
    clinfer_error error;
    require_ok(search_create(&options, 3, width, 3, END, &search, &error), &error);
    while (search->living_count) {
        float logits[SEARCH_MAX_WIDTH * 3];
        for (size_t at = 0; at < search->living_count * 3; at++) {
            const struct hypothesis *past = &search->living[at / 3];
            logits[at] = logf(odds[past->count ? past->tokens[past->count - 1] : END][at % 3]) + 7;
        }
        assert_true(search_advance(search, logits));
    }
    assert_int_equal(search->best.count, strlen(tokens));
    for (size_t i = 0; tokens[i]; i++)
        assert_int_equal(search->best.tokens[i], tokens[i] - '0');
    assert_true(fabs(exp(search->best.score) - probability) < 1e-5);
    search_free(search);
}

static void beams_find_what_greedy_misses_and_a_constraint_binds(void **state)
{
    (void)state;
    struct sampler_options options = {.repeat_penalty = 1};
    expect_search(options, 1, "000", 0.6 * 0.4 * 0.4);
    /* "1" ends first and is likelier, but not for each token. */
    expect_search(options, 2, "01", 0.6 * 0.35 * 0.9);
    options.mask = forbid_repeats;
    expect_search(options, 1, "01", 0.6 * (0.35 / 0.6) * (0.9 / 0.94));

    struct search *search;
    clinfer_error error;
    expect_error(search_create(&options, 3, SEARCH_MAX_WIDTH + 1, 3, END, &search, &error), &error,
                 CLINFER_ERROR_INPUT, "beams");
    search_free(search);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_option_shapes_the_distribution),
        cmocka_unit_test(greedy_takes_the_first_best),
        cmocka_unit_test(earlier_choices_are_penalised),
        cmocka_unit_test(weights_sum_as_libm_has_them),
        cmocka_unit_test(a_draw_reaches_every_part_of_a_large_vocabulary),
        cmocka_unit_test(nan_is_never_chosen),
        cmocka_unit_test(a_seed_repeats_and_top_k_holds_on_a_large_vocabulary),
        cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(the_best_and_the_softmax_agree_with_plain_loops),
        cmocka_unit_test(the_needed_logits_give_the_choice_that_all_would),
        cmocka_unit_test(a_late_mask_gives_the_choice_of_an_early_one),
        cmocka_unit_test(a_constraint_seldom_makes_top_p_read_the_row),
        cmocka_unit_test(biases_move_the_choice_but_not_the_reported_odds),
        cmocka_unit_test(beams_find_what_greedy_misses_and_a_constraint_binds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
