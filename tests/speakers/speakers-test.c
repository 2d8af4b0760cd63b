/* The filter bank against Kaldi's; clustering and labels on conversations whose truth is known. */
#include "base/random.h"
#include "base/sizes.h"
#include "model/speakers/clustering.h"
#include "model/speakers/turns.h"
#include "signal/fbank.h"
#include "tests/support/unit.h"

#include <math.h>
#include <string.h>

#define WIDTH ((size_t)64)

static void the_filter_bank_is_kaldis(void **state)
{
    (void)state;
    static const float expected[2][69] = {
#include "tests/speakers/fbank.inc"
    };
    float sound[1200], out[6 * FBANK_BINS];
    for (int i = 0; i < 1200; i++)
        sound[i] = (float)(0.1 + 0.3 * sin(i * i / 900.0) + i * 7919 % 101 / 5000.0);
    for (size_t kind = 0; kind < 2; kind++) {
        struct fbank fbank;
        fbank_init(&fbank, kind);
        fbank_compute(&fbank, sound, 6, out);
        for (size_t i = 0; i < COUNT_OF(expected[kind]); i++)
            assert_float_equal(out[7 * i], expected[kind][i], 2e-3);
    }
}

static float draw(uint64_t *random)
{
    return (float)random_unit(random) - 0.5F;
}

/* Each window has one phrase of ten seconds, of which 2.16 are new. Every person has an axis, and
 * `shared` is how far they all lean towards one more. */
static struct voices invent(const size_t *people, size_t count, float shared, uint64_t seed)
{
    struct voices voices = {
        .phrases = calloc(count, sizeof *voices.phrases),
        .embeddings = calloc(count, WIDTH * sizeof(float)),
        .window_count = count,
        .phrase_count = count,
        .embedding_count = count,
        .width = WIDTH,
    };
    require(voices.phrases && voices.embeddings);
    for (size_t i = 0; i < count; i++) {
        voices.phrases[i] = (struct phrase){i, i, 10, 0, WINDOW_FRAMES, .bit = 1};
        float *vector = voices.embeddings + i * WIDTH, squares = 0;
        for (size_t j = 0; j < WIDTH; j++) {
            vector[j] = 0.25F * draw(&seed) + (j == people[i] ? 1 : j == WIDTH - 1 ? shared : 0);
            squares += vector[j] * vector[j];
        }
        for (size_t j = 0; j < WIDTH; j++)
            vector[j] /= sqrtf(squares);
    }
    return voices;
}

static void release(struct voices *voices)
{
    free(voices->phrases);
    free(voices->embeddings);
}

/* Returns the number of speakers. With `people`, nobody may be two of them. */
static size_t cluster(struct voices *voices, size_t fewest, size_t most, const size_t *people)
{
    require(cluster_voices(
        voices, &(clinfer_diarization_options){.min_speakers = fewest, .max_speakers = most}));
    size_t speaker_of[WIDTH] = {0}, count = 0;
    bool is_heard[CLINFER_MAX_SPEAKERS] = {0};
    for (size_t i = 0; i < voices->phrase_count; i++) {
        unsigned speaker = voices->phrases[i].speaker;
        count += !is_heard[speaker];
        is_heard[speaker] = true;
        if (people && !speaker_of[people[i]])
            speaker_of[people[i]] = speaker + 1;
        assert_true(!people || speaker_of[people[i]] == speaker + 1);
    }
    return count;
}

static void people_are_found_and_bounds_are_kept(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        uint64_t random = seed;
        size_t people[700], truth = 1 + random_next(&random) % 9;
        size_t count = 2 * truth + random_next(&random) % (seed % 10 ? 60 : 680);
        for (size_t i = 0; i < count; i++)
            people[i] = i < 2 * truth ? i % truth : random_next(&random) % truth;
        struct voices voices = invent(people, count, 0.3F, seed);
        assert_int_equal(cluster(&voices, 0, 0, people), truth);
        assert_int_equal(cluster(&voices, truth, truth, people), truth);
        assert_int_equal(cluster(&voices, 0, size_max(truth / 2, 1), NULL), size_max(truth / 2, 1));
        assert_int_equal(cluster(&voices, truth + 1, truth + 1, NULL), truth + 1);
        assert_in_range(cluster(&voices, CLINFER_MAX_SPEAKERS, 0, NULL), truth, count);
        release(&voices);
    }
}

static void ten_hours_keep_one_who_speaks_for_half_a_minute(void **state)
{
    (void)state;
    static size_t people[16667];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(people); i++)
        people[i] = i >= 5000 && i < 5014 ? 40 : i / 2000 * 4 + random_next(&random) % 8;
    struct voices voices = invent(people, COUNT_OF(people), 0.3F, 1);
    assert_int_equal(cluster(&voices, 0, 0, people), 41);
    release(&voices);
}

static void like_voices_are_two_if_the_windows_told_them_apart(void **state)
{
    (void)state;
    size_t people[40];
    for (size_t i = 0; i < COUNT_OF(people); i++)
        people[i] = i % 2;
    struct voices voices = invent(people, COUNT_OF(people), 1.4F, 1);
    assert_int_equal(cluster(&voices, 0, 0, NULL), 1);
    for (size_t i = 0; i < COUNT_OF(people); i++) {
        voices.phrases[i].window = i / 2;
        voices.phrases[i].bit = 1U << people[i];
    }
    assert_int_equal(cluster(&voices, 0, 0, people), 2);
    release(&voices);
}

static void a_speaker_changes_where_the_words_do(void **state)
{
    (void)state;
    clinfer_speaker_turn items[] = {{0, 4, 0}, {1, 1.4, 1}, {4, 6, 1}, {9, 10, 2}, {10, 12, 0}};
    struct turns turns = {items, (size_t[]){0, 0, 2, 3, 4}, COUNT_OF(items), .speakers = 3};
    /* "well" is talked over, "No" is timed early, and "Hm." lies between turns. */
    const clinfer_word words[] = {
        {0, 1, " Very", 1},    {1, 1.4, " well", 1},     {1.4, 3.8, " then.", 1},
        {3.8, 4.05, " No", 1}, {4.05, 6, " way!", 1},    {8.4, 8.8, " Hm.", 1},
        {9, 10, " so", 1},     {10, 12, " unmarked", 1}, {50, 51, NULL, 1},
    };
    size_t speakers[COUNT_OF(words)];
    assert_true(turns_label(&turns, words, COUNT_OF(words), speakers));
    assert_memory_equal(speakers, ((size_t[]){0, 0, 0, 1, 1, 2, 2, 0, 0}), sizeof speakers);
    assert_true(turns_label(&(struct turns){0}, words, COUNT_OF(words), speakers));
    assert_memory_equal(speakers, ((size_t[COUNT_OF(words)]){0}), sizeof speakers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_filter_bank_is_kaldis),
        cmocka_unit_test(people_are_found_and_bounds_are_kept),
        cmocka_unit_test(ten_hours_keep_one_who_speaks_for_half_a_minute),
        cmocka_unit_test(like_voices_are_two_if_the_windows_told_them_apart),
        cmocka_unit_test(a_speaker_changes_where_the_words_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
