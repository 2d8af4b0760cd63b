#include "tests/text/fixtures.h"

#include "base/random.h"
#include "base/sizes.h"
#include "text/search/logits.h"
#include "text/search/sampler.h"

#include <math.h>

#define COUNT 5
#define DRAWS 20000

static const struct sampler_options plain = {.temperature = 1, .top_p = 1, .repeat_penalty = 1};

static struct sampler *create(struct sampler_options options, size_t count)
{
    struct sampler *sampler;
    clinfer_error error;
    require_ok(sampler_create(&options, count, &sampler, &error), &error);
    return sampler;
}

static int32_t choose(struct sampler *sampler, const float *logits)
{
    static const int32_t history[] = {3, 1, 1, 77, -1};
    int32_t token;
    clinfer_error error;
    require_ok(sampler_choose(sampler, logits, history, COUNT_OF(history), &token, &error), &error);
    return token;
}

static int32_t choose_once(struct sampler_options options, const float logits[COUNT])
{
    struct sampler *sampler = create(options, COUNT);
    int32_t token = choose(sampler, logits);
    sampler_free(sampler);
    return token;
}

/* The model's probabilities are 0.1, 0.4, 0.05, 0.3 and 0.15. Counts must lie within four standard
 * deviations of `weights`, which leaves none for a token that is cut. */
static void expect_weights(struct sampler_options options, const double weights[COUNT])
{
    const float logits[COUNT] = {logf(2), logf(8), 0, logf(6), logf(3)};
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
    sampler_free(sampler);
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
    int32_t token;
    clinfer_error error;
    expect_error(sampler_choose(sampler, (float[]){NAN, NAN}, NULL, 0, &token, &error), &error,
                 CLINFER_ERROR_FAILED, "NaN");
    sampler_free(sampler);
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
    sampler_free(first);
    sampler_free(same);
    sampler_free(other);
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
        struct sampler *sampler;
        clinfer_error error;
        expect_error(sampler_create(&cases[i].options, COUNT, &sampler, &error), &error,
                     CLINFER_ERROR_INPUT, cases[i].words);
    }
}

/* By OpenAI's formula: logit - count * frequency - (count > 0) * presence. */
static void earlier_choices_are_penalised(void **state)
{
    (void)state;
    const float logits[COUNT] = {4, 2.75F, 0, 1.4F, -1};
    const int32_t expected[] = {0, 1, 0, 0, 3, 0, 1};
    struct sampler_options options = plain;
    options.temperature = 0;
    options.presence_penalty = 1;
    options.frequency_penalty = 0.6F;
    struct sampler *sampler = create(options, COUNT);
    int32_t history[1 + COUNT_OF(expected)] = {0}; /* the prompt's token does not count */
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(sampler_choose(sampler, logits, history, i + 1, &history[i + 1], NULL),
                         CLINFER_OK);
        assert_int_equal(history[i + 1], expected[i]);
    }
    const float odds[COUNT] = {logf(2), logf(8), 0, logf(6), logf(3)};
    assert_true(fabsf(sampler_log_probability(sampler, odds, 3) - logf(0.3F)) < 1e-6F);
    sampler_free(sampler);
}

static void weights_sum_as_libm_has_them(void **state)
{
    (void)state;
    float logits[1003];
    for (size_t i = 0; i < COUNT_OF(logits); i++) {
        logits[i] = 3 - (float)(i * i) / 7000;
        double one = exp(((double)logits[i] - 3) / 2);
        assert_true(fabs(weigh_logits(logits + i, 1, 3, 2) - one) <= 1e-5 * one + 1e-37);
    }
    logits[5] = NAN;
    logits[1001] = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < COUNT_OF(logits); i++)
        total += isnan(logits[i]) ? 0 : exp(((double)logits[i] - 3) / 0.5);
    assert_true(fabs(weigh_logits(logits, COUNT_OF(logits), 3, 0.5F) / total - 1) < 1e-6);
    assert_true(weigh_logits(logits, COUNT_OF(logits), 3, 1e-44F) == 1);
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
    sampler_free(sampler);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
