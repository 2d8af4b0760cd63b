#include "model/decode/decoder.h"

#include "model/language/fit.h"
#include "model/language/loaded.h"
#include "runtime/executor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_SPAN 256
/* Each k has plans of its own, so there are few. */
#define LEAST_TOP_K 8
#define TOP_K_STEP 64

struct sequence {
    int32_t *tokens;
    size_t length;
    size_t cached;   /* tokens whose keys and values exist; the others are replayed */
    size_t promised; /* the length once the rows being checked are evaluated */
    bool long_rope;  /* of the cached keys */
};

struct decoder {
    struct fit fit;
    struct sequence *sequences;
    int32_t *tokens;
    float *logits;
    struct batch_row batch[DECODER_MAX_BATCH]; /* every plan's input */
};

/* The rows of one call: given in full, or as more tokens of one sequence. */
struct request {
    struct decoder *decoder;
    const struct decoder_row *rows;
    const int32_t *tokens;
    struct decoder_row first; /* of the tokens; it says whether the last wants logits */
    size_t count, done;
    size_t total; /* the length that the tokens' sequence will reach in later calls, or 0 */
    decoder_logits_fn receive;
    void *user;
    size_t top_k;
};

static bool allocate(struct decoder *decoder)
{
    struct fit *fit = &decoder->fit;
    const struct model *model = fit->model;
    decoder->sequences = calloc(fit->cache.sequences, sizeof *decoder->sequences);
    decoder->tokens = calloc(fit->cache.sequences * fit->cache.context, sizeof *decoder->tokens);
    decoder->logits = calloc(fit->logit_rows * model->info.vocabulary_size, sizeof(float));
    if (!decoder->sequences || !decoder->tokens || !decoder->logits)
        return false;
    for (size_t i = 0; i < fit->cache.sequences; i++)
        decoder->sequences[i].tokens = decoder->tokens + i * fit->cache.context;
    return transformer_make_ropes(&fit->transformer, fit->cache.context);
}

static void build(struct job *job, struct graph *graph)
{
    struct decoder *decoder = job->user;
    transformer_build(&decoder->fit.transformer, job->key, decoder->batch, decoder->logits, graph);
}

static void lose_cache(void *user)
{
    struct decoder *decoder = user;
    for (size_t index = 0; index < decoder->fit.cache.sequences; index++)
        decoder->sequences[index].cached = 0;
}

clinfer_status decoder_create(const struct model *model, struct scheduler *scheduler,
                              const struct decoder_options *options, struct decoder **decoder,
                              clinfer_error *error)
{
    *decoder = NULL;
    struct decoder *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, model->checkpoint.path);
    clinfer_status status = fit_model(&created->fit, model, scheduler, options, error);
    if (status == CLINFER_OK && !allocate(created))
        status = FAIL_MEMORY(error, model->checkpoint.path);
    executor_configure(scheduler, (struct executor_options){.budget = created->fit.plan_bytes,
                                                            .replay = lose_cache,
                                                            .user = created});
    if (status == CLINFER_OK)
        *decoder = created;
    else
        decoder_free(created);
    return status;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    executor_reset(decoder->fit.scheduler);
    executor_configure(decoder->fit.scheduler, (struct executor_options){0});
    transformer_free(&decoder->fit.transformer);
    free(decoder->logits);
    free(decoder->tokens);
    free(decoder->sequences);
    free(decoder);
}

size_t decoder_context(const struct decoder *decoder)
{
    return decoder->fit.cache.context;
}

size_t decoder_sequences(const struct decoder *decoder)
{
    return decoder->fit.cache.sequences;
}

size_t decoder_logit_rows(const struct decoder *decoder)
{
    return decoder->fit.logit_rows;
}

size_t decoder_length(const struct decoder *decoder, size_t sequence)
{
    return decoder->sequences[sequence].length;
}

bool decoder_takes_long_rope(const struct decoder *decoder, size_t length)
{
    const struct config *config = &decoder->fit.model->config;
    return tensor_exists(&decoder->fit.transformer.ropes[ROPE_LONG]) &&
           (!config->long_rope_by_length || length > config->long_rope_after);
}

bool decoder_holds_long_rope(const struct decoder *decoder, size_t sequence)
{
    return decoder->sequences[sequence].long_rope;
}

static struct batch_shape shape_of_batch(const struct decoder *decoder, size_t rows,
                                         size_t logit_rows)
{
    struct batch_shape shape = {
        .rows = rows,
        .logit_rows = logit_rows,
        .span = LEAST_SPAN,
        .one_sequence = true,
        .long_rope = decoder->sequences[decoder->batch[0].sequence].long_rope,
    };
    for (size_t i = 0; i < rows; i++) {
        shape.one_sequence &= decoder->batch[i].sequence == decoder->batch[0].sequence;
        while (shape.span <= (size_t)decoder->batch[i].position)
            shape.span *= 2;
    }
    shape.span = size_min(shape.span, decoder_context(decoder));
    return shape;
}

static clinfer_status run_batch(struct decoder *decoder, size_t rows, size_t logit_rows,
                                size_t top_k, clinfer_error *error)
{
    struct batch_shape shape = shape_of_batch(decoder, rows, logit_rows);
    shape.top_k = logit_rows ? top_k : 0;
    struct job job = {.build = build, .user = decoder, .key = &shape, .key_size = BATCH_KEY_SIZE};
    /* The end of a prompt has any length. */
    job.recurs_by_chance = logit_rows < rows && rows < decoder->fit.batch_rows;
    const struct checkpoint *files = &decoder->fit.model->checkpoint;
    clinfer_status status = checkpoint_confirm(files, CLINFER_OK, error);
    if (status == CLINFER_OK)
        status = executor_run(decoder->fit.scheduler, &job, error);
    return checkpoint_confirm(files, status, error);
}

/* Computes the next batch of a sequence's keys and values that were lost. */
static clinfer_status replay(struct decoder *decoder, size_t index, clinfer_error *error)
{
    struct sequence *sequence = &decoder->sequences[index];
    size_t rows = size_min(sequence->length - sequence->cached, decoder->fit.batch_rows);
    for (size_t i = 0; i < rows; i++)
        decoder->batch[i] = (struct batch_row){.token = sequence->tokens[sequence->cached + i],
                                               .sequence = (int32_t)index,
                                               .position = (int32_t)(sequence->cached + i)};
    clinfer_status status = run_batch(decoder, rows, 0, 0, error);
    if (status == CLINFER_OK)
        sequence->cached += rows;
    return status;
}

static struct decoder_row row_of(const struct request *request, size_t index)
{
    if (request->rows)
        return request->rows[index];
    struct decoder_row row = request->first;
    row.token = request->tokens[index];
    row.position += (int32_t)index;
    row.wants_logits &= index + 1 == request->count;
    return row;
}

/* Sets each sequence's promised length. */
static clinfer_status check_rows(struct decoder *decoder, const struct request *request,
                                 clinfer_error *error)
{
    const struct fit *fit = &decoder->fit;
    for (size_t index = 0; index < fit->cache.sequences; index++)
        decoder->sequences[index].promised = decoder->sequences[index].length;
    for (size_t index = 0; index < request->count; index++) {
        struct decoder_row row = row_of(request, index);
        if ((size_t)row.sequence >= fit->cache.sequences)
            return FAIL(error, CLINFER_ERROR_INPUT, "batch", "there is no sequence %" PRId32,
                        row.sequence);
        if ((size_t)row.token >= fit->model->info.vocabulary_size)
            return FAIL(error, CLINFER_ERROR_INPUT, fit->model->checkpoint.path,
                        "token %" PRId32 " is not among the model's %zu", row.token,
                        fit->model->info.vocabulary_size);
        size_t next = decoder->sequences[row.sequence].promised++;
        if ((size_t)row.position != next)
            return FAIL(error, CLINFER_ERROR_INPUT, "batch",
                        "row %zu has position %" PRId32 ", but its sequence is at %zu", index,
                        row.position, next);
        if (next == fit->cache.context)
            return FAIL(error, CLINFER_ERROR_INPUT, "batch", "the context of %zu tokens is full",
                        fit->cache.context);
    }
    return CLINFER_OK;
}

/* Keys are stored already rotated, so other factors mean computing them again. */
static void choose_ropes(struct decoder *decoder, const struct request *request)
{
    for (size_t index = 0; index < decoder->fit.cache.sequences; index++) {
        struct sequence *sequence = &decoder->sequences[index];
        bool is_long =
            decoder_takes_long_rope(decoder, size_max(sequence->promised, request->total));
        if (sequence->promised == sequence->length || is_long == sequence->long_rope)
            continue;
        sequence->long_rope = is_long;
        sequence->cached = 0;
    }
}

/* Takes as many rows from `first` on as one batch holds, and returns their number. */
static size_t fill_batch(struct decoder *decoder, const struct request *request, size_t first,
                         size_t *logit_rows)
{
    size_t rows = 0;
    *logit_rows = 0;
    bool long_rope = decoder->sequences[row_of(request, first).sequence].long_rope;
    for (; rows < decoder->fit.batch_rows && first + rows < request->count; rows++) {
        struct decoder_row row = row_of(request, first + rows);
        if ((row.wants_logits && *logit_rows == decoder->fit.logit_rows) ||
            decoder->sequences[row.sequence].long_rope != long_rope)
            break;
        decoder->batch[rows] = (struct batch_row){row.token, row.sequence, row.position, 0};
        if (row.wants_logits)
            decoder->batch[(*logit_rows)++].output = (int32_t)rows;
    }
    return rows;
}

static void keep_batch(struct decoder *decoder, size_t rows)
{
    for (size_t i = 0; i < rows; i++) {
        struct sequence *sequence = &decoder->sequences[decoder->batch[i].sequence];
        sequence->tokens[sequence->length++] = decoder->batch[i].token;
        sequence->cached = sequence->length;
    }
}

static clinfer_status deliver(struct decoder *decoder, const struct request *request, size_t first,
                              size_t logit_rows, clinfer_error *error)
{
    for (size_t i = 0; request->receive && i < logit_rows; i++) {
        float *logits = decoder->logits + i * decoder->fit.model->info.vocabulary_size;
        if (!request->receive(request->user, first + (size_t)decoder->batch[i].output, logits))
            return FAIL(error, CLINFER_CANCELLED, "batch", "cancelled");
    }
    return CLINFER_OK;
}

/* A sequence that is about to grow catches up first. */
static clinfer_status next_batch(void *user, clinfer_error *error)
{
    struct request *request = user;
    struct decoder *decoder = request->decoder;
    for (size_t index = 0; index < decoder->fit.cache.sequences; index++) {
        const struct sequence *sequence = &decoder->sequences[index];
        if (sequence->cached < sequence->length && sequence->length < sequence->promised)
            return replay(decoder, index, error);
    }
    size_t first = request->done, logit_rows;
    size_t rows = fill_batch(decoder, request, first, &logit_rows);
    clinfer_status status = run_batch(decoder, rows, logit_rows, request->top_k, error);
    if (status != CLINFER_OK)
        return status;
    keep_batch(decoder, rows);
    request->done += rows;
    return deliver(decoder, request, first, logit_rows, error);
}

static clinfer_status evaluate(struct decoder *decoder, struct request request,
                               clinfer_error *error)
{
    request.decoder = decoder;
    clinfer_status status = check_rows(decoder, &request, error);
    if (status == CLINFER_OK)
        choose_ropes(decoder, &request);
    while (request.done < request.count && status == CLINFER_OK)
        status = executor_attempt(decoder->fit.scheduler, next_batch, &request, error);
    return status;
}

clinfer_status decoder_evaluate(struct decoder *decoder, const struct decoder_row *rows,
                                size_t count, decoder_logits_fn receive, void *user,
                                clinfer_error *error)
{
    const struct request request = {.rows = rows, .count = count, .receive = receive, .user = user};
    return evaluate(decoder, request, error);
}

clinfer_status decoder_step(struct decoder *decoder, const struct decoder_row *rows, size_t count,
                            size_t needed, struct decoder_logits *logits, clinfer_error *error)
{
    size_t size = decoder->fit.model->info.vocabulary_size;
    size_t top_k =
        needed <= LEAST_TOP_K ? LEAST_TOP_K : round_up(size_min(needed, size), TOP_K_STEP);
    if (top_k > TOP_K_MAX_COUNT || top_k * sizeof *logits->best > size * sizeof *logits->all ||
        size > TOP_K_MAX_WIDTH || !fit_has_head_on_device(&decoder->fit))
        top_k = 0;
    *logits = (struct decoder_logits){top_k, decoder->logits, (const void *)decoder->logits};
    return evaluate(decoder, (struct request){.rows = rows, .count = count, .top_k = top_k}, error);
}

static clinfer_status check_sequence(const struct decoder *decoder, size_t sequence,
                                     clinfer_error *error)
{
    if (sequence >= decoder->fit.cache.sequences)
        return FAIL(error, CLINFER_ERROR_INPUT, "decoder", "there is no sequence %zu", sequence);
    return CLINFER_OK;
}

clinfer_status decoder_prefill(struct decoder *decoder, size_t sequence, const int32_t *tokens,
                               size_t count, size_t total, float **logits, clinfer_error *error)
{
    if (check_sequence(decoder, sequence, error) != CLINFER_OK)
        return CLINFER_ERROR_INPUT;
    if (count == 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "batch", "there are no tokens to evaluate");
    struct request request = {.tokens = tokens, .count = count, .total = total};
    request.first = (struct decoder_row){.sequence = (int32_t)sequence,
                                         .position = (int32_t)decoder_length(decoder, sequence),
                                         .wants_logits = logits != NULL};
    if (logits)
        *logits = decoder->logits;
    return evaluate(decoder, request, error);
}

void decoder_truncate(struct decoder *decoder, size_t sequence, size_t length)
{
    struct sequence *kept = &decoder->sequences[sequence];
    kept->length = size_min(kept->length, length);
    kept->cached = size_min(kept->cached, length);
}

size_t decoder_common(const struct decoder *decoder, size_t sequence, const int32_t *tokens,
                      size_t count)
{
    const struct sequence *held = &decoder->sequences[sequence];
    size_t common = 0;
    while (common < size_min(held->length, count) && held->tokens[common] == tokens[common])
        common++;
    return common;
}

struct copy {
    struct decoder *decoder;
    size_t from, to;
};

/* Copies the keys and values that the target lacks, as far as the source has them. */
static clinfer_status copy_cache(void *user, clinfer_error *error)
{
    const struct copy *copy = user;
    struct decoder *decoder = copy->decoder;
    struct sequence *target = &decoder->sequences[copy->to];
    size_t context = decoder_context(decoder), kept = target->cached;
    size_t cached = size_max(kept, size_min(decoder->sequences[copy->from].cached, target->length));
    clinfer_status status = CLINFER_OK;
    const struct weights *weights = &decoder->fit.transformer.weights;
    for (size_t i = 0; i < 2 * weights->count && status == CLINFER_OK; i++) {
        struct kv_cache *cache = &weights->blocks[i / 2].cache;
        if (!tensor_exists(&cache->keys))
            continue;
        status = scheduler_copy_state(decoder->fit.scheduler, i % 2 ? &cache->values : &cache->keys,
                                      copy->from * context + kept, copy->to * context + kept,
                                      cached - kept, error);
    }
    if (status == CLINFER_OK)
        target->cached = cached;
    return status;
}

clinfer_status decoder_copy(struct decoder *decoder, size_t from, size_t to, size_t length,
                            clinfer_error *error)
{
    clinfer_status status = check_sequence(decoder, size_max(from, to), error);
    if (status != CLINFER_OK || from == to)
        return status;
    const struct sequence *source = &decoder->sequences[from];
    struct sequence *target = &decoder->sequences[to];
    length = size_min(length, source->length);
    if (target->long_rope != source->long_rope)
        target->cached = 0;
    target->long_rope = source->long_rope;
    target->cached = size_min(decoder_common(decoder, to, source->tokens, length), target->cached);
    memcpy(target->tokens, source->tokens, length * sizeof *source->tokens);
    target->length = length;
    return executor_attempt(decoder->fit.scheduler, copy_cache, &(struct copy){decoder, from, to},
                            error);
}

void decoder_describe(const struct decoder *decoder, struct bytes *text)
{
    fit_describe(&decoder->fit, text);
}
