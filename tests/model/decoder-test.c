/* The decoder's bookkeeping: however rows are batched, copied or replayed, each gets the logits
 * that it gets alone. architectures.py checks those against other programs. */
#include "tests/model/decoder_rig.h"

#include <math.h>
#include <string.h>

#define LENGTH 300 /* crosses a span */
#define SEQUENCES 3

static int32_t tokens[SEQUENCES][LENGTH];
static float alone[SEQUENCES][LENGTH][VOCABULARY];

#define ROW(t, s, p, logits)                                                                       \
    {                                                                                              \
        .token = (t), .sequence = (s), .position = (p), .wants_logits = (logits)                   \
    }

static void assert_as_alone(const float *logits, size_t text, size_t position)
{
    for (size_t i = 0; i < VOCABULARY; i++)
        assert_true(fabsf(logits[i] - alone[text][position][i]) < 1e-4F);
}

/* Appends the next `count` tokens of a text to a sequence, and checks the result. */
static void advance(struct rig *rig, size_t sequence, size_t text, size_t count)
{
    size_t length = decoder_length(rig->decoder, sequence);
    float *logits;
    require_ok(append(rig, sequence, tokens[text] + length, count, &logits), &rig->error);
    assert_as_alone(logits, text, length + count - 1);
}

static const char *model_path = "tests/model/tiny.gguf";

static int set_up(void **state)
{
    (void)state;
    clinfer_error error;
    require_ok(model_load(model_path, &(struct model_options){0}, &model, &error), &error);
    for (size_t text = 0; text < SEQUENCES; text++) {
        struct rig rig;
        start(&rig, GIB, true, (struct decoder_options){.context = LENGTH});
        for (size_t i = 0; i < LENGTH; i++) {
            float *logits;
            tokens[text][i] = (int32_t)((i * i + 101 * text) % VOCABULARY);
            require_ok(append(&rig, 0, &tokens[text][i], 1, &logits), &rig.error);
            memcpy(alone[text][i], logits, sizeof alone[text][i]);
        }
        stop(&rig);
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    model_free(model);
    return 0;
}

struct receiver {
    const struct decoder_row *rows;
    size_t received, stop_after;
};

static bool check_row(void *user, size_t index, float *logits)
{
    struct receiver *receiver = user;
    const struct decoder_row *row = &receiver->rows[index];
    assert_true(row->wants_logits);
    assert_as_alone(logits, (size_t)row->sequence, (size_t)row->position);
    return ++receiver->received != receiver->stop_after;
}

static void interleaved_sequences_in_any_batches(void **state)
{
    (void)state;
    static struct decoder_row rows[SEQUENCES * LENGTH];
    static const size_t batches[] = {0, 7, 100}, periods[] = {5, 1, 250};
    for (size_t trial = 0; trial < COUNT_OF(batches); trial++) {
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            rows[i] = (struct decoder_row)ROW(tokens[i % SEQUENCES][i / SEQUENCES],
                                              (int32_t)(i % SEQUENCES), (int32_t)(i / SEQUENCES),
                                              (i + 1) % periods[trial] == 0);
        struct rig rig;
        start(&rig, GIB, true,
              (struct decoder_options){
                  .context = LENGTH, .sequences = SEQUENCES, .batch = batches[trial]});
        struct receiver receiver = {.rows = rows};
        require_ok(
            decoder_evaluate(rig.decoder, rows, COUNT_OF(rows), check_row, &receiver, &rig.error),
            &rig.error);
        assert_int_equal(receiver.received, COUNT_OF(rows) / periods[trial]);
        assert_int_equal(decoder_common(rig.decoder, 2, tokens[2], LENGTH), LENGTH);
        stop(&rig);
    }
}

static void truncating_and_copying(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH, .sequences = 2});
    advance(&rig, 0, 0, 40);
    advance(&rig, 1, 1, 50);
    require_ok(decoder_copy(rig.decoder, 0, 1, SIZE_MAX, &rig.error), &rig.error);
    decoder_truncate(rig.decoder, 0, 0);
    advance(&rig, 0, 2, 20);
    advance(&rig, 1, 0, 1);
    decoder_truncate(rig.decoder, 1, 10);
    advance(&rig, 1, 0, 3);
    assert_int_equal(decoder_length(rig.decoder, 1), 13);
    stop(&rig);
}

static void decoding_keeps_its_plan_between_prompts(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH});
    advance(&rig, 0, 0, 1);
    for (size_t prompt = 200; prompt < 203; prompt++) {
        decoder_truncate(rig.decoder, 0, 0);
        advance(&rig, 0, 0, prompt);
        fake.prepared = 0;
        advance(&rig, 0, 0, 1);
        assert_int_equal(fake.prepared, 0);
    }
    stop(&rig);
}

static void a_failing_device_is_replaced_at_any_step(void **state)
{
    (void)state;
    for (size_t runs = 0; runs < 40; runs += 3) {
        struct rig rig;
        start(&rig, GIB, false,
              (struct decoder_options){.context = LENGTH, .sequences = 2, .batch = 8});
        advance(&rig, 0, 0, 20);
        advance(&rig, 1, 1, 5);
        fake.runs_left = runs;
        advance(&rig, 1, 1, 20);
        advance(&rig, 0, 0, 1);
        assert_int_equal(scheduler_report(rig.scheduler).fallback_count, 1);
        assert_int_equal(rig.error.status, CLINFER_OK);
        stop(&rig);
    }
}

static void forbidden_fallback_is_an_error(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH});
    fake.runs_left = 0;
    assert_int_equal(append(&rig, 0, tokens[0], 4, NULL), CLINFER_ERROR_NO_DEVICE);
    assert_string_equal(rig.error.why, "it broke");
    assert_int_equal(decoder_length(rig.decoder, 0), 0);
    stop(&rig);
}

static void bad_rows_change_nothing(void **state)
{
    (void)state;
    static const struct decoder_row bad[] = {
        ROW(VOCABULARY, 0, 5, false), ROW(-1, 0, 5, false), ROW(1, 1, 0, false),
        ROW(1, -1, 0, false),         ROW(1, 0, 6, false),  ROW(1, 0, 4, false),
    };
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = 8, .batch = 1});
    advance(&rig, 0, 0, 4);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const struct decoder_row rows[] = {ROW(1, 0, 4, false), bad[i]};
        assert_int_equal(decoder_evaluate(rig.decoder, rows, 2, NULL, NULL, NULL),
                         CLINFER_ERROR_INPUT);
    }
    assert_int_equal(append(&rig, 0, tokens[0], 5, NULL), CLINFER_ERROR_INPUT);
    assert_string_equal(rig.error.why, "the context of 8 tokens is full");
    assert_int_equal(decoder_copy(rig.decoder, 0, 1, SIZE_MAX, NULL), CLINFER_ERROR_INPUT);
    advance(&rig, 0, 0, 4);
    stop(&rig);
}

static void cancelling_keeps_finished_batches(void **state)
{
    (void)state;
    struct decoder_row rows[12];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        rows[i] = (struct decoder_row)ROW(tokens[0][i], 0, (int32_t)i, true);
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH, .batch = 4});
    struct receiver receiver = {.rows = rows, .stop_after = 6};
    assert_int_equal(decoder_evaluate(rig.decoder, rows, 12, check_row, &receiver, NULL),
                     CLINFER_CANCELLED);
    assert_int_equal(decoder_length(rig.decoder, 0), 8);
    advance(&rig, 0, 0, 1);
    stop(&rig);
}

static void only_the_default_context_shrinks_to_fit(void **state)
{
    (void)state;
    struct decoder_options options = {.context = 2048, .sequences = 4};
    size_t memory = described_bytes(options, "="), scratch = described_bytes(options, "scratch");
    struct rig rig;

    options.context = 0;
    start(&rig, memory, true, options);
    assert_in_range(decoder_context(rig.decoder), 2048, 4095);
    assert_non_null(strstr(rig.warning, " tokens instead of 4096"));
    assert_true(describes(&rig, "(fake): embedding, layers 0-1, head"));
    stop(&rig);

    start(&rig, scratch, true, options);
    assert_int_equal(decoder_context(rig.decoder), 8192);
    assert_string_equal(rig.warning, "");
    stop(&rig);

    options.context = 4096;
    start(&rig, memory + MIB, true, options);
    assert_int_equal(decoder_context(rig.decoder), 4096);
    assert_true(describes(&rig, "(cpu): embedding, layer 0"));
    assert_true(describes(&rig, "(fake): layer 1, head"));
    advance(&rig, 3, 1, 30);
    stop(&rig);
}

/* Two steps for each number of clients, for their logits and for the highest of them. */
static void serve_clients(struct rig *rig, size_t clients)
{
    struct decoder_row rows[40];
    require(clients <= COUNT_OF(rows));
    for (size_t count = 1; count <= clients; count++) {
        for (size_t i = 0; i < count; i++)
            decoder_truncate(rig->decoder, i, 0);
        for (int32_t step = 0; step < 4; step++) {
            for (size_t i = 0; i < count; i++)
                rows[i] = (struct decoder_row)ROW(tokens[0][step], (int32_t)i, step, true);
            struct logits_wanted wanted = {.count = step % 2 ? SIZE_MAX : 1};
            size_t done;
            require_ok(decoder_step(rig->decoder, rows, count, wanted, &done, &rig->error),
                       &rig->error);
            assert_int_equal(done, count);
            assert_int_equal(decoder_summary(rig->decoder, 0).count > 0, wanted.count == 1);
        }
    }
}

static void a_busy_server_keeps_80_plans_within_its_scratch(void **state)
{
    (void)state;
    const struct decoder_options options = {.context = LENGTH, .sequences = 40, .batch = 256};
    size_t limit = described_bytes(options, "KV cache") + described_bytes(options, "scratch");
    struct rig rig;
    start(&rig, GIB, true, options);
    for (size_t round = 0; round < 4; round++) {
        for (size_t prompt = 0; prompt < 10; prompt++) {
            decoder_truncate(rig.decoder, 0, 0);
            advance(&rig, 0, 1, round == 0 ? 166 + 10 * prompt : 10 * round + prompt);
        }
        fake.prepared = 0;
        serve_clients(&rig, options.sequences);
        assert_true(round < 2 || fake.prepared == 0);
    }
    assert_in_range(fake.peak, limit / 2, limit);
    stop(&rig);
}

static void cache_sizes_follow_their_types(void **state)
{
    (void)state;
    /* Layers, keys and values, width, context, sequences. */
    const size_t values = (size_t)2 * 2 * 64 * 4096 * 16;
    struct decoder_options options = {.context = 4096, .sequences = 16, .key_type = TYPE_F16};
    assert_int_equal(described_bytes(options, "KV cache"), values * 2);
    options.key_type = TYPE_Q8_0;
    assert_int_equal(described_bytes(options, "KV cache"), values / 32 * 34);
    options.key_type = TYPE_Q4_0;
    assert_int_equal(described_bytes(options, "KV cache"), values / 32 * 18);
}

static void a_summary_has_the_best_logits_and_their_total(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, GIB, true, (struct decoder_options){.context = LENGTH, .sequences = 2});
    const struct decoder_row rows[] = {ROW(tokens[0][0], 0, 0, true),
                                       ROW(tokens[1][0], 1, 0, true)};
    size_t done;
    require_ok(
        decoder_step(rig.decoder, rows, 2, (struct logits_wanted){40, true}, &done, &rig.error),
        &rig.error);
    for (size_t text = 0; text < 2; text++) {
        size_t row = decoder_find_logits(rig.decoder, text, 0);
        struct logits_summary summary = decoder_summary(rig.decoder, row);
        double total = 0;
        for (size_t i = 0; i < VOCABULARY; i++)
            total += exp((double)alone[text][0][i]);
        assert_int_equal(summary.count, 64);
        assert_int_equal(summary.best->id, logits_best(alone[text][0], VOCABULARY).id);
        assert_true(fabs(summary.total / total - 1) < 1e-4);
        assert_as_alone(decoder_whole_row(rig.decoder, row), text, 0);
    }
    stop(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interleaved_sequences_in_any_batches),
        cmocka_unit_test(truncating_and_copying),
        cmocka_unit_test(decoding_keeps_its_plan_between_prompts),
        cmocka_unit_test(a_failing_device_is_replaced_at_any_step),
        cmocka_unit_test(forbidden_fallback_is_an_error),
        cmocka_unit_test(bad_rows_change_nothing),
        cmocka_unit_test(cancelling_keeps_finished_batches),
        cmocka_unit_test(only_the_default_context_shrinks_to_fit),
        cmocka_unit_test(a_busy_server_keeps_80_plans_within_its_scratch),
        cmocka_unit_test(a_summary_has_the_best_logits_and_their_total),
        cmocka_unit_test(cache_sizes_follow_their_types),
    };
    const struct CMUnitTest with_recurrent_layers[] = {
        cmocka_unit_test(interleaved_sequences_in_any_batches),
        cmocka_unit_test(truncating_and_copying),
        cmocka_unit_test(a_failing_device_is_replaced_at_any_step),
        cmocka_unit_test(cancelling_keeps_finished_batches),
    };
    int failures = cmocka_run_group_tests(tests, set_up, tear_down);
    model_path = "tests/model/qwen35.gguf";
    return failures + cmocka_run_group_tests(with_recurrent_layers, set_up, tear_down);
}
