/* A step is a turn for the prompts, then one batch with a row for each answer. A prompt is computed
 * apart from other rows, because attention is much faster for many rows of a single sequence. */
#include "api/generation.h"

#include "base/cores.h"

/* Enough for products to run near their full speed, and few enough for answers to keep flowing. */
#define PROMPT_ROWS_BESIDE_ANSWERS 128
/* Fewer tokens are computed faster than every layer's cache is copied. */
#define LEAST_TOKENS_TO_COPY 8
/* Weighing fewer logits takes less time than waking a thread. */
#define LEAST_LOGITS_FOR_A_THREAD 16384
#define MAX_ANSWERS_IN_A_BATCH 128

struct answers {
    clinfer_generation *generations[MAX_ANSWERS_IN_A_BATCH];
    struct decoder_row rows[MAX_ANSWERS_IN_A_BATCH];
    float *logits[MAX_ANSWERS_IN_A_BATCH];
    size_t count;
};

static size_t known_count(const clinfer_generation *generation)
{
    return generation->prompt_count + generation->state.token_count;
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
    /* After a step that failed in choosing, the last token is computed again. */
    if (!state->finish)
        decoder_truncate(generation->owner->decoder, generation->sequence,
                         known_count(generation) - 1);
}

/* Before every turn, so that prompts which start alike and come together share the work too. */
static bool borrow_prefix(clinfer_generation *generation)
{
    size_t own = computed_count(generation), best = generation->sequence;
    size_t longest = own + LEAST_TOKENS_TO_COPY - 1;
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

static void read_prompt(clinfer_generation *generation, size_t count)
{
    size_t done = computed_count(generation);
    bool last = done + count == known_count(generation);
    float *logits = NULL;
    generation->served_at = ++generation->owner->clock;
    if (!went_well(generation, decoder_append(generation->owner->decoder, generation->sequence,
                                              generation->tokens + done, count,
                                              last ? &logits : NULL, &generation->failure)))
        return;
    generation->state.prompt_done = size_min(done + count, generation->prompt_count);
    if (last)
        went_well(generation, generation_choose(generation, logits, &generation->failure));
}

/* The prompt that has waited longest goes first, and others follow if all of them fits. */
static void read_prompts(clinfer_generation *const *generations, size_t count, size_t budget)
{
    for (size_t left = budget; left > 0;) {
        clinfer_generation *next = NULL;
        for (size_t i = 0; i < count; i++)
            if (rows_needed(generations[i]) > 1 &&
                (!next || generations[i]->served_at < next->served_at))
                next = generations[i];
        if (!next)
            return;
        size_t rows = borrow_prefix(next) ? rows_needed(next) : 0;
        if (rows <= 1)
            continue;
        if (rows > left && left < budget)
            return;
        read_prompt(next, size_min(rows, left));
        left -= size_min(rows, left);
    }
}

static bool keep_logits(void *user, size_t row, float *logits)
{
    struct answers *answers = user;
    answers->logits[row] = logits;
    return true;
}

static void choose_one(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct answers *answers = context;
    clinfer_generation *generation = answers->generations[index];
    generation->state.prompt_done = generation->prompt_count;
    went_well(generation,
              generation_choose(generation, answers->logits[index], &generation->failure));
}

/* The device waits while tokens are chosen, so slow choices are made side by side. */
static void choose_all(clinfer_decoder *decoder, struct answers *answers)
{
    size_t slow = 0;
    for (size_t i = 0; i < answers->count; i++)
        slow += answers->generations[i]->weighs_every_token;
    bool parallel = slow > 1 && decoder->model->info.vocabulary_size >= LEAST_LOGITS_FOR_A_THREAD;
    if (parallel && !decoder->samplers) {
        size_t threads = decoder->engine->settings.given.threads;
        threads = size_min(threads ? threads : cores_available(""), decoder->sequences);
        threads_create(threads, &decoder->samplers, NULL);
    }
    if (parallel && decoder->samplers)
        threads_run(decoder->samplers, answers->count, choose_one, answers);
    else
        for (size_t i = 0; i < answers->count; i++)
            choose_one(answers, i, 0);
}

static void advance(clinfer_decoder *decoder, struct answers *answers)
{
    clinfer_error error;
    if (decoder_evaluate(decoder->decoder, answers->rows, answers->count, keep_logits, answers,
                         &error) == CLINFER_OK) {
        choose_all(decoder, answers);
        return;
    }
    for (size_t i = 0; i < answers->count; i++) {
        answers->generations[i]->failure = error;
        went_well(answers->generations[i], error.status);
    }
}

/* Those served after `began` have had their turn in this step. */
static void advance_answers(clinfer_generation *const *generations, size_t count, uint64_t began)
{
    clinfer_decoder *decoder = generations[0]->owner;
    size_t limit = size_min(decoder_logit_rows(decoder->decoder), MAX_ANSWERS_IN_A_BATCH);
    struct answers answers;
    for (size_t i = 0; i < count;) {
        for (answers.count = 0; i < count && answers.count < limit; i++) {
            clinfer_generation *generation = generations[i];
            if (rows_needed(generation) != 1 || generation->served_at > began)
                continue;
            size_t position = computed_count(generation);
            answers.generations[answers.count] = generation;
            answers.rows[answers.count++] = (struct decoder_row){
                .token = generation->tokens[position],
                .sequence = (int32_t)generation->sequence,
                .position = (int32_t)position,
                .wants_logits = true,
            };
        }
        if (answers.count)
            advance(decoder, &answers);
    }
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
    if (!can_step_together(generations, count))
        return FAIL(error, CLINFER_ERROR_INPUT, "generations",
                    "to step together they need different sequences of one decoder");
    if (count == 0)
        return CLINFER_OK;
    const clinfer_decoder *decoder = generations[0]->owner;
    size_t budget = decoder->batch;
    uint64_t began = decoder->clock;
    for (size_t i = 0; i < count; i++) {
        begin_step(generations[i]);
        if (rows_needed(generations[i]) == 1)
            budget = size_min(budget, PROMPT_ROWS_BESIDE_ANSWERS);
    }
    read_prompts(generations, count, budget);
    advance_answers(generations, count, began);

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
    return clinfer_generation_step_together(&generation, 1, error);
}
