/* A step is one batch with a row for each answer and the rows of short prompts. A long prompt is
 * computed apart, because attention is much faster for many rows of a single sequence. */
#include "api/generation.h"

#include "api/required.h"
#include "base/cores.h"

#include <string.h>

/* Enough for products to run near their full speed, and few enough for answers to keep flowing. */
#define PROMPT_ROWS_BESIDE_ANSWERS 128
/* Fewer tokens are computed faster than every layer's cache is copied. */
#define LEAST_TOKENS_TO_COPY 8
/* Weighing fewer logits takes less time than waking a thread. */
#define LEAST_LOGITS_FOR_A_THREAD 16384
#define MAX_SHORT_PROMPT 64

/* Rows that end in a token for each of these generations. */
struct batch {
    clinfer_decoder *decoder;
    clinfer_generation *generations[DECODER_MAX_BATCH];
    struct decoder_logits logits;
    struct decoder_row rows[DECODER_MAX_BATCH];
    size_t count, row_count;
    size_t needed; /* of each row's highest logits */
    bool long_rope;
};

static size_t known_count(const clinfer_generation *generation)
{
    return generation_history(generation).count;
}

static size_t computed_count(const clinfer_generation *generation)
{
    return decoder_length(generation->owner->decoder, generation->sequence);
}

/* The rows between it and its next token. */
static size_t rows_needed(const clinfer_generation *generation)
{
    bool active = !generation->state.finish && !generation->state.failure;
    return active ? known_count(generation) - computed_count(generation) : 0;
}

static bool takes_long_rope(const clinfer_generation *generation)
{
    return decoder_takes_long_rope(generation->owner->decoder, known_count(generation));
}

/* For a status whose error went to generation->failure. */
static bool went_well(clinfer_generation *generation, clinfer_status status)
{
    if (status != CLINFER_OK)
        generation->state.failure = &generation->failure;
    return status == CLINFER_OK;
}

static void begin_step(clinfer_generation *generation)
{
    clinfer_generation_state *state = &generation->state;
    state->piece = state->text + state->text_size;
    state->piece_size = 0;
    state->failure = NULL;
    if (state->finish)
        return;
    generation_claim_sequence(generation);
    /* After a step that failed in choosing, the last token is computed again; so is whatever the
     * caller has replaced in the sequence. */
    struct decoder *decoder = generation->owner->decoder;
    size_t kept = decoder_common(decoder, generation->sequence, generation->tokens,
                                 known_count(generation) - 1);
    decoder_truncate(decoder, generation->sequence, kept);
}

/* Before every turn, so that prompts which start alike and come together share the work too. */
static bool borrow_prefix(clinfer_generation *generation)
{
    size_t own = computed_count(generation), best = generation->sequence;
    size_t longest = own + size_min(LEAST_TOKENS_TO_COPY, generation->owner->batch) - 1;
    for (size_t i = 0; generation->borrows && i < generation->owner->sequences; i++) {
        size_t held = generation_held_in(generation, i);
        if (held > longest) {
            longest = held;
            best = i;
        }
    }
    if (best == generation->sequence)
        return true;
    generation->state.prompt_reused += longest - own;
    generation->state.prompt_done = longest;
    return went_well(generation, decoder_copy(generation->owner->decoder, best,
                                              generation->sequence, longest, &generation->failure));
}

static void compute_alone(clinfer_generation *generation, size_t count)
{
    struct decoder *decoder = generation->owner->decoder;
    size_t done = computed_count(generation), known = known_count(generation);
    const int32_t *tokens = generation->tokens + done;
    bool last = done + count == known;
    struct decoder_logits logits = {0};
    clinfer_status status = decoder_prefill(decoder, generation->sequence, tokens, count, known,
                                            last ? &logits.all : NULL, &generation->failure);
    if (!went_well(generation, status))
        return;
    generation->state.prompt_done = size_min(done + count, generation->prompt_count);
    if (last)
        went_well(generation, generation_choose(generation, &logits, 0, &generation->failure));
}

static void choose_one(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct batch *batch = context;
    clinfer_generation *generation = batch->generations[index];
    generation->state.prompt_done = generation->prompt_count;
    went_well(generation,
              generation_choose(generation, &batch->logits, index, &generation->failure));
}

/* The device waits while tokens are chosen, so slow choices are made side by side. */
static void choose_all(struct batch *batch)
{
    clinfer_decoder *decoder = batch->decoder;
    size_t slow = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct sampler_options *options = &batch->generations[i]->sampler.options;
        slow += options->log_probabilities || (options->temperature > 0 && !options->top_k);
    }
    bool parallel = slow > 1 && decoder->model->info.vocabulary_size >= LEAST_LOGITS_FOR_A_THREAD;
    if (parallel && !decoder->samplers) {
        size_t threads = decoder->engine->settings.given.threads;
        threads = size_min(threads ? threads : cores_available(""), decoder->sequences);
        threads_create(threads, &decoder->samplers, NULL);
    }
    if (parallel && decoder->samplers)
        threads_run(decoder->samplers, batch->count, choose_one, batch);
    else
        for (size_t i = 0; i < batch->count; i++)
            choose_one(batch, i, 0);
}

/* Reading and searching all logits of many rows would take a tenth of a fast card's step. */
static void run_batch(struct batch *batch)
{
    clinfer_error error;
    clinfer_status status = decoder_step(batch->decoder->decoder, batch->rows, batch->row_count,
                                         batch->needed, &batch->logits, &error);
    if (status == CLINFER_OK)
        choose_all(batch);
    for (size_t i = 0; i < batch->count && status != CLINFER_OK; i++) {
        batch->generations[i]->failure = error;
        went_well(batch->generations[i], status);
    }
    batch->count = batch->row_count = batch->needed = 0;
}

/* The decoder keeps the logits of only one of its own batches, so this must be only one. */
static void add_to_batch(struct batch *batch, clinfer_generation *generation)
{
    size_t known = known_count(generation);
    if (batch->count == decoder_logit_rows(batch->decoder->decoder) ||
        batch->row_count + rows_needed(generation) > batch->decoder->batch ||
        (batch->count && batch->long_rope != takes_long_rope(generation)))
        run_batch(batch);
    batch->long_rope = takes_long_rope(generation);
    batch->generations[batch->count++] = generation;
    batch->needed = size_max(
        batch->needed, sampler_logits_needed(&generation->sampler, generation_history(generation)));
    for (size_t position = computed_count(generation); position < known; position++)
        batch->rows[batch->row_count++] = (struct decoder_row){
            .token = generation->tokens[position],
            .sequence = (int32_t)generation->sequence,
            .position = (int32_t)position,
            .wants_logits = position + 1 == known,
        };
}

/* Whether a step later it could copy what the batch is about to compute for another. */
static bool is_worth_waiting(const struct batch *batch, const clinfer_generation *generation)
{
    size_t wanted = computed_count(generation) + LEAST_TOKENS_TO_COPY;
    if (!generation->borrows || wanted >= generation->prompt_count)
        return false;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->generations[i]->cache_salt == generation->cache_salt &&
            known_count(batch->generations[i]) >= wanted &&
            memcmp(batch->generations[i]->tokens, generation->tokens, wanted * sizeof(int32_t)) ==
                0)
            return true;
    return false;
}

/* Of the prompts that have had no turn since `began`, the one that has waited longest. */
static clinfer_generation *next_prompt(clinfer_generation *const *generations, size_t count,
                                       uint64_t began)
{
    clinfer_generation *next = NULL;
    for (size_t i = 0; i < count; i++)
        if (rows_needed(generations[i]) > 1 && generations[i]->served_at <= began &&
            (!next || generations[i]->served_at < next->served_at))
            next = generations[i];
    return next;
}

/* The first gets as much of the budget as it needs, and others follow if all of them fits. */
static void take_prompts(struct batch *batch, clinfer_generation *const *generations, size_t count,
                         size_t budget)
{
    uint64_t began = batch->decoder->clock;
    size_t left = budget;
    for (clinfer_generation *next; left && (next = next_prompt(generations, count, began));) {
        size_t rows = borrow_prefix(next) ? rows_needed(next) : 0;
        if (rows <= 1)
            continue;
        if (rows > left && left < budget)
            return;
        next->served_at = ++batch->decoder->clock;
        if (is_worth_waiting(batch, next))
            continue;
        if (rows <= size_min(left, MAX_SHORT_PROMPT))
            add_to_batch(batch, next);
        else
            compute_alone(next, size_min(rows, left));
        left -= size_min(rows, left);
    }
}

static void take_answers(struct batch *batch, clinfer_generation *const *generations, size_t count,
                         uint64_t began, bool long_rope)
{
    for (size_t i = 0; i < count; i++)
        if (rows_needed(generations[i]) == 1 && generations[i]->served_at <= began &&
            takes_long_rope(generations[i]) == long_rope)
            add_to_batch(batch, generations[i]);
}

static bool can_step_together(clinfer_generation *const *generations, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (generations[i]->owner != generations[j]->owner ||
                generations[i]->sequence == generations[j]->sequence)
                return false;
    return true;
}

clinfer_status clinfer_generation_step_together(clinfer_generation *const *generations,
                                                size_t count, clinfer_error *error)
{
    RETURN_IF_NULL_ARRAY(error, generations, count);
    for (size_t i = 0; i < count; i++)
        RETURN_IF_NULL(error, generations[i]);
    if (!can_step_together(generations, count))
        return FAIL(error, CLINFER_ERROR_INPUT, "generations",
                    "to step together they need different sequences of one decoder");
    if (count == 0)
        return CLINFER_OK;
    clinfer_decoder *decoder = generations[0]->owner;
    size_t budget = decoder->batch;
    uint64_t began = decoder->clock;
    for (size_t i = 0; i < count; i++) {
        begin_step(generations[i]);
        if (rows_needed(generations[i]) == 1)
            budget = size_min(budget, PROMPT_ROWS_BESIDE_ANSWERS);
    }
    struct batch batch = {.decoder = decoder};
    take_prompts(&batch, generations, count, budget);
    /* In this order, since an answer that the step makes long must not get a second token. */
    take_answers(&batch, generations, count, began, true);
    take_answers(&batch, generations, count, began, false);
    if (batch.count)
        run_batch(&batch);

    for (size_t i = 0; i < count; i++) {
        const clinfer_error *failure = generations[i]->state.failure;
        if (failure && error)
            *error = *failure;
        if (failure)
            return failure->status;
    }
    return CLINFER_OK;
}

clinfer_status clinfer_generation_step(clinfer_generation *generation, clinfer_error *error)
{
    RETURN_IF_NULL(error, generation);
    return clinfer_generation_step_together(&generation, 1, error);
}
