/* The paged cache: whatever is shared, taken back, evicted or lost, each row gets the logits that
 * it gets from a sequence that was simply appended to. */
#include "tests/model/decoder_rig.h"

#include "base/random.h"
#include "model/language/fit.h"
#include "model/language/loaded.h"

enum {
    LENGTH = 900, /* passes a window and its slack */
    WINDOW = 40,
    TEXTS = 3,
    SEQUENCES = 5,
};

/* Where each text leaves the first. */
static const size_t branches[TEXTS] = {LENGTH, 100, 750};
static int32_t tokens[TEXTS][LENGTH];
static float plain[TEXTS][LENGTH][VOCABULARY];
static uint64_t seed;

static size_t below(size_t limit)
{
    return random_next(&seed) % limit;
}

static void slide(bool first, bool second)
{
    model->config.window = WINDOW;
    model->config.sliding[0] = first;
    model->config.sliding[1] = second;
}

static int set_up(void **state)
{
    (void)state;
    clinfer_error error;
    require_ok(model_load("tests/model/tiny.gguf", &(struct model_options){0}, &model, &error),
               &error);
    for (size_t text = 0; text < TEXTS; text++)
        for (size_t i = 0; i < LENGTH; i++)
            tokens[text][i] = (int32_t)((i * i / 3 + (i < branches[text] ? 0 : text)) % VOCABULARY);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    model_free(model);
    return 0;
}

static void assert_close(const float *logits, const float *expected, float tolerance)
{
    for (size_t i = 0; i < VOCABULARY; i++)
        assert_true(fabsf(logits[i] - expected[i]) < tolerance);
}

static bool keep_row(void *text, size_t row, float *logits)
{
    memcpy((float *)text + row * VOCABULARY, logits, sizeof plain[0][0]);
    return true;
}

static void compute_plain(void)
{
    static struct decoder_row rows[LENGTH];
    for (size_t text = 0; text < TEXTS; text++) {
        struct rig rig;
        start(&rig, GIB, true, (struct decoder_options){.context = LENGTH});
        for (int32_t i = 0; i < LENGTH; i++)
            rows[i] =
                (struct decoder_row){.token = tokens[text][i], .position = i, .wants_logits = true};
        require_ok(decoder_evaluate(rig.decoder, rows, LENGTH, keep_row, plain[text], &rig.error),
                   &rig.error);
        stop(&rig);
    }
}

static void check_accounts(const struct cache *cache)
{
    for (size_t kind = 0; kind < CACHE_KINDS; kind++) {
        const struct page_pool *pool = &cache->pools[kind];
        uint32_t holders[256] = {0};
        require(pool->count <= COUNT_OF(holders) && pool->count <= cache->fit->most_pages[kind]);
        for (size_t i = 0; i < cache->fit->sequences; i++) {
            const struct cached_sequence *own = &cache->sequences[i];
            for (size_t at = 0; kind == CACHE_SNAPSHOTS && at < own->snapshot_count; at++)
                holders[own->snapshots[at].slot]++;
            for (size_t at = own->pinned.first; kind == CACHE_WINDOW && at < own->pinned.count;
                 at++)
                holders[own->pinned.pages[at]]++;
            for (size_t at = 0; kind < PAGED_KINDS && at < own->tables[kind].count; at++)
                holders[own->tables[kind].pages[at]] += at >= own->tables[kind].first;
        }
        size_t unheld = 0;
        for (size_t page = 0; page < pool->count; page++) {
            assert_int_equal(pool->holders[page], holders[page]);
            unheld += holders[page] == 0;
        }
        assert_int_equal(pool->free_count, unheld);
    }
}

struct trial {
    struct rig rig;
    size_t texts[SEQUENCES];
    struct decoder_row rows[3 * LENGTH];
    size_t until_cancelled;
};

static bool check_row(void *user, size_t index, float *logits)
{
    struct trial *trial = user;
    const struct decoder_row *row = &trial->rows[index];
    assert_close(logits, plain[trial->texts[row->sequence]][row->position], 1e-4F);
    return --trial->until_cancelled;
}

static void extend_some(struct trial *trial)
{
    size_t count = 0, first = below(SEQUENCES);
    for (size_t i = below(3) + 1; i-- > 0;) {
        size_t sequence = (first + i) % SEQUENCES, other = below(TEXTS);
        size_t at = decoder_length(trial->rig.decoder, sequence);
        if (at <= size_min(branches[other], branches[trial->texts[sequence]]))
            trial->texts[sequence] = other;
        size_t end = size_min(at + 1 + below(below(3) ? 20 : 500), LENGTH);
        for (; at < end; at++)
            trial->rows[count++] = (struct decoder_row){
                .token = tokens[trial->texts[sequence]][at],
                .sequence = (int32_t)sequence,
                .position = (int32_t)at,
                .wants_logits = at + 1 == end || below(30) == 0,
                .checkpoint = below(300) ? CHECKPOINT_NONE : CHECKPOINT_LASTING};
    }
    trial->until_cancelled = below(5) ? SIZE_MAX : 1;
    clinfer_status status = decoder_evaluate(trial->rig.decoder, trial->rows, count, check_row,
                                             trial, &trial->rig.error);
    assert_int_equal(status, trial->until_cancelled ? CLINFER_OK : CLINFER_CANCELLED);
}

static void run_trial(size_t memory)
{
    static struct trial trial;
    memset(trial.texts, 0, sizeof trial.texts);
    start(
        &trial.rig, memory, false,
        (struct decoder_options){.context = LENGTH, .sequences = SEQUENCES, .fit_sequences = true});
    struct decoder *decoder = trial.rig.decoder;
    const struct cache *cache = decoder_cache(decoder);
    assert_true(cache->fit->most_pages[CACHE_FULL] < 2 * LENGTH / PAGE_TOKENS);
    size_t evicted = 0;
    for (size_t step = 0; step < 70; step++) {
        size_t one = below(SEQUENCES), other = below(SEQUENCES), choice = below(6);
        size_t kept = size_less(decoder_length(decoder, one), below(below(2) ? 10 : 300));
        if (step == 45)
            fake.runs_left = below(20);
        if (choice == 0) {
            decoder_truncate(decoder, one, kept);
        } else if (choice <= 2) {
            require_ok(decoder_copy(decoder, one, other, kept, &trial.rig.error), &trial.rig.error);
            trial.texts[other] = trial.texts[one];
        } else {
            extend_some(&trial);
        }
        check_accounts(cache);
        evicted += step < 45 && cache->sequences[one].length < decoder_length(decoder, one);
    }
    assert_true(evicted > 0);
    assert_int_equal(scheduler_report(trial.rig.scheduler).fallback_count, 1);
    stop(&trial.rig);
}

static void any_history_gives_the_plain_logits(void **state)
{
    (void)state;
    for (size_t windows = 0; windows < 2; windows++) {
        slide(windows, false);
        compute_plain();
        size_t memory = described_bytes((struct decoder_options){.context = LENGTH}, "=");
        for (size_t trial = 0; trial < 3; trial++) {
            seed = 10 * windows + trial;
            run_trial(memory + trial * 300 * KIB);
        }
    }
}

/* Two sliding layers see two windows back, and RoPE knows only distances. */
static void a_window_needs_nothing_that_it_dropped(void **state)
{
    (void)state;
    slide(true, true);
    compute_plain();
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){0});
    assert_int_equal(decoder_cache(rig.decoder)->fit->most_pages[CACHE_WINDOW], 2 * 11);
    assert_int_equal(decoder_context(rig.decoder), 8192);
    for (size_t end = 700; end <= LENGTH; end += 25) {
        float *logits;
        decoder_truncate(rig.decoder, 0, 0);
        require_ok(append(&rig, 0, tokens[0] + (end - 2 * WINDOW), 2 * WINDOW, &logits),
                   &rig.error);
        assert_close(logits, plain[0][end - 1], 1e-4F);
    }
    stop(&rig);
}

static void a_window_returns_to_its_checkpoint(void **state)
{
    (void)state;
    slide(true, false);
    compute_plain();
    static struct decoder_row rows[LENGTH];
    for (int32_t i = 0; i < LENGTH; i++)
        rows[i] = (struct decoder_row){.token = tokens[0][i], .position = i};
    rows[140].checkpoint = CHECKPOINT_LASTING;
    /* With a context that is given, the pool has no room for a pinned window. */
    for (size_t context = 0; context <= LENGTH; context += LENGTH) {
        struct rig rig;
        float *logits;
        start(&rig, GIB, true, (struct decoder_options){.context = context});
        require_ok(decoder_evaluate(rig.decoder, rows, LENGTH, NULL, NULL, &rig.error), &rig.error);
        assert_int_equal(decoder_reusable(rig.decoder, 0, tokens[0], 150, 150), context ? 0 : 128);
        assert_int_equal(decoder_reusable(rig.decoder, 0, tokens[1], 150, 150), context ? 0 : 100);
        decoder_truncate(rig.decoder, 0, 100);
        require_ok(append(&rig, 0, tokens[1] + 100, 10, &logits), &rig.error);
        assert_close(logits, plain[1][109], 1e-4F);
        check_accounts(decoder_cache(rig.decoder));
        stop(&rig);
    }
}

static void a_copy_takes_no_pages(void **state)
{
    (void)state;
    slide(false, false);
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH, .sequences = 2});
    const struct page_pool *pool = decoder_cache(rig.decoder)->pools;
    require_ok(append(&rig, 0, tokens[0], 650, NULL), &rig.error);
    require_ok(decoder_copy(rig.decoder, 0, 1, SIZE_MAX, &rig.error), &rig.error);
    assert_int_equal(pool->count - pool->free_count, 11);
    require_ok(append(&rig, 1, tokens[0] + 650, 1, NULL), &rig.error);
    assert_int_equal(pool->count - pool->free_count, 12);
    stop(&rig);
}

/* With a limit, the device has less than it told of. */
static size_t logits_past_the_first_pool(size_t context, size_t limit, float *result)
{
    static int32_t text[4200];
    for (size_t i = 0; i < COUNT_OF(text); i++)
        text[i] = tokens[0][i % LENGTH];
    struct rig rig;
    float *logits;
    start(&rig, GIB, false, (struct decoder_options){.context = context});
    require_ok(append(&rig, 0, text, 4096, NULL), &rig.error);
    assert_int_equal(decoder_cache(rig.decoder)->pools->count, (context ? context : 4096) / 64);
    fake.limit = limit ? fake.allocated + limit : SIZE_MAX;
    require_ok(append(&rig, 0, text + 4096, 104, &logits), &rig.error);
    memcpy(result, logits, sizeof plain[0][0]);
    size_t fallbacks = scheduler_report(rig.scheduler).fallback_count;
    stop(&rig);
    return fallbacks;
}

static void the_pool_grows_on_demand_and_keeps_its_contents(void **state)
{
    (void)state;
    float expected[VOCABULARY], logits[VOCABULARY];
    slide(false, false);
    logits_past_the_first_pool(8192, 0, expected);
    static const size_t limits[] = {0, 3800 * KIB, 1};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        assert_int_equal(logits_past_the_first_pool(0, limits[i], logits) > 0, limits[i] == 1);
        assert_close(logits, expected, 1e-4F);
    }
}

/* A state is here a hash of the tokens so far. A batch's sequences run in any order. */
static void run_snapshots(const struct snapshot_move *moves, const size_t *owners, size_t rows,
                          const uint64_t *before, const uint64_t *after, uint64_t *slots)
{
    for (size_t row = 0; row < rows; row++) {
        struct snapshot_move move = moves[row];
        assert_int_equal(move.from == SNAPSHOT_ROW_BEFORE, row && owners[row - 1] == owners[row]);
        assert_true(move.from == SNAPSHOT_ROW_BEFORE ||
                    before[row] == (move.from == SNAPSHOT_NONE ? 0 : slots[move.from]));
        for (size_t other = 0; move.to >= 0 && other < rows; other++)
            assert_true(owners[other] == owners[row] ||
                        (moves[other].from != move.to && moves[other].to != move.to));
        if (move.to >= 0)
            slots[move.to] = after[row];
    }
}

static void snapshots_hold_the_state_at_their_lengths(void **state)
{
    (void)state;
    enum {
        SLOTS = 7,
        MOST = 4000,
        ROWS = 15
    };
    static uint64_t states[SEQUENCES][MOST];
    struct fit fit = {.model = model, .transformer.config = &model->config, .sequences = SEQUENCES};
    fit.cache.pages[CACHE_SNAPSHOTS] = fit.most_pages[CACHE_SNAPSHOTS] = SLOTS;
    struct cache cache;
    require(cache_start(&cache, &fit));
    uint64_t slots[SLOTS], before[ROWS], after[ROWS];
    size_t resumed = 0;
    for (size_t step = 0; step < 3000; step++) {
        size_t one = below(SEQUENCES), other = below(SEQUENCES), owners[ROWS], rows = 0;
        size_t length = cache.sequences[one].length, kept = size_less(length, below(6));
        cache_truncate(&cache, one, kept);
        resumed += cache.sequences[one].length > 0 && kept < length;
        if (one != other && below(3) == 0) {
            cache_share(&cache, one, other, SIZE_MAX);
            memcpy(states[other], states[one], sizeof states[one]);
        }
        struct snapshot_move moves[ROWS];
        bool fits = true;
        for (size_t run = 0; run < 3 && fits; run++) {
            size_t sequence = (other + run) % SEQUENCES;
            for (size_t left = 1 + below(5); left && fits; left--, rows += fits) {
                size_t at = cache.sequences[sequence].length;
                struct cache_row row = {sequence, 0, below(3) ? CHECKPOINT_NONE : 1 + below(2)};
                require(cache_append(&cache, row, &(struct batch_data){.snapshots = moves}, rows,
                                     &fits, NULL) == CLINFER_OK);
                require(at + 1 < MOST && (fits || rows > 0));
                owners[rows] = sequence;
                before[rows] = states[sequence][at];
                after[rows] = states[sequence][at + 1] = random_next(&seed);
            }
        }
        run_snapshots(moves, owners, rows, before, after, slots);
        check_accounts(&cache);
    }
    assert_true(resumed > 100);
    cache_release(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_history_gives_the_plain_logits),
        cmocka_unit_test(a_window_needs_nothing_that_it_dropped),
        cmocka_unit_test(a_window_returns_to_its_checkpoint),
        cmocka_unit_test(a_copy_takes_no_pages),
        cmocka_unit_test(the_pool_grows_on_demand_and_keeps_its_contents),
        cmocka_unit_test(snapshots_hold_the_state_at_their_lengths),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
