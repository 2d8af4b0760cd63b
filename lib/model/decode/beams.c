#include "model/decode/beams.h"

#include "graph/graph.h"
#include "model/layers/stack.h"
#include "runtime/executor.h"

#include <stdlib.h>

/* Beams part at every step, and with pages of one position none is ever copied. */
#define BEAM_PAGE_SIZE 1
/* Padding lets a few plans serve all steps. */
#define SLOT_STEP 8
#define LEAST_SPAN 32

struct beam_shape {
    size_t sources, rows, logit_rows, chunk_rows;
    size_t span, ranked; /* the first is the context if it is 0 */
};

static size_t count_pages(const struct beam_size *size)
{
    return size->slots * (size->context + (size->width - 1) * size->answer_length) + 1;
}

void beam_decoder_init(struct beam_decoder *decoder, const struct config *config,
                       struct weights *weights, size_t first_block, struct beam_size size)
{
    size.cache_type = size.cache_type == TYPE_NONE ? TYPE_F16 : size.cache_type;
    *decoder = (struct beam_decoder){
        .config = config, .weights = weights, .first_block = first_block, .size = size};
    weights_size_caches(weights, first_block, config,
                        &(struct cache_size){.page_size = BEAM_PAGE_SIZE,
                                             .pages = {count_pages(&size)},
                                             .key_type = size.cache_type,
                                             .value_type = size.cache_type,
                                             .cross_context = size.source_length,
                                             .cross_pages = size.slots});
}

bool beam_decoder_allocate(struct beam_decoder *decoder)
{
    const struct beam_size *size = &decoder->size;
    size_t beams = size->slots * size->width;
    decoder->lengths = calloc(size->slots, sizeof *decoder->lengths);
    decoder->logits =
        calloc(size_max(beams, 2) * size_max(size->vocabulary, 2 * (size_t)TOP_K_MAX_COUNT),
               sizeof *decoder->logits);
    decoder->rows = calloc(size_max(beams, size->context), sizeof *decoder->rows);
    decoder->pages = calloc(beams * size->context, sizeof *decoder->pages);
    decoder->sources = calloc(2 * size->slots, sizeof *decoder->sources);
    decoder->beams = calloc(beams + size->width, sizeof *decoder->beams);
    if (!decoder->lengths || !decoder->logits || !decoder->rows || !decoder->pages ||
        !decoder->sources || !decoder->beams || !pages_grow(&decoder->pool, count_pages(size)))
        return false;
    decoder->children = decoder->beams + beams;
    decoder->spare_page = pages_take(&decoder->pool);
    for (size_t slot = 0; slot < size->slots; slot++)
        decoder->lengths[slot] = size->source_length;
    for (size_t beam = 0; beam < beams + size->width; beam++)
        if (!pages_reserve(&decoder->beams[beam], size->context))
            return false;
    return true;
}

void beam_decoder_release(struct beam_decoder *decoder)
{
    size_t tables = decoder->beams ? (decoder->size.slots + 1) * decoder->size.width : 0;
    for (size_t index = 0; index < tables; index++)
        free(decoder->beams[index].pages);
    pages_free(&decoder->pool);
    free(decoder->lengths);
    free(decoder->logits);
    free(decoder->rows);
    free(decoder->pages);
    free(decoder->sources);
    free(decoder->beams);
}

static struct pass start_pass(struct beam_decoder *decoder, struct graph *graph)
{
    graph->block = decoder->first_block;
    return (struct pass){
        .graph = graph, .config = decoder->config, .blocks = decoder->weights->blocks};
}

void beam_decoder_store(struct beam_decoder *decoder, struct graph *graph, struct tensor *encoded,
                        const struct batch_row *rows)
{
    struct pass pass = start_pass(decoder, graph);
    pass.batch = graph_input(graph, TYPE_I32,
                             SHAPE(encoded ? tensor_rows(encoded) : 1, BATCH_COLUMNS), rows);
    stack_store_encoded(&pass, encoded);
}

static struct pass enter(struct beam_decoder *decoder, const struct beam_shape *shape,
                         struct graph *graph)
{
    struct pass pass = start_pass(decoder, graph);
    struct batch_shape batch = {
        .rows = shape->rows, .logit_rows = shape->logit_rows, .chunk_rows = shape->chunk_rows};
    batch.spans[shape->chunk_rows == 0] = shape->span ? shape->span : decoder->size.context;
    batch_enter(&batch, &(struct batch_data){.rows = {decoder->rows}, .pages = {decoder->pages}},
                BEAM_PAGE_SIZE, &pass);
    pass.lengths = graph_input(graph, TYPE_I32, SHAPE(shape->sources, 2), decoder->sources);
    return pass;
}

struct pass beam_decoder_enter(struct beam_decoder *decoder, size_t count, struct graph *graph)
{
    return enter(decoder, &(struct beam_shape){1, count, count, count, 0, 0}, graph);
}

static void build(struct job *job, struct graph *graph)
{
    struct beam_decoder *decoder = job->user;
    const struct beam_shape *shape = job->key;
    struct pass pass = enter(decoder, shape, graph);
    struct tensor *x = stack_decode(&pass);
    if (shape->ranked)
        x = graph_top_k(graph, graph_log_softmax(graph, x, 1), shape->ranked);
    graph_output(graph, x, decoder->logits);
}

static clinfer_status run(struct beam_decoder *decoder, struct scheduler *scheduler,
                          struct beam_shape shape, clinfer_error *error)
{
    struct job job = {.build = build, .user = decoder, .key = &shape, .key_size = sizeof shape};
    return executor_run(scheduler, &job, error);
}

static struct batch_row append(struct beam_decoder *decoder, struct page_table *beam, int32_t token)
{
    size_t position = beam->count++;
    beam->pages[position] = pages_take(&decoder->pool);
    return (struct batch_row){token, beam->pages[position], (int32_t)position, 0};
}

static void name_source(struct beam_decoder *decoder, size_t index, size_t slot, size_t length)
{
    decoder->sources[2 * index] = (int32_t)length;
    decoder->sources[2 * index + 1] = (int32_t)slot;
}

void beam_decoder_write(struct beam_decoder *decoder, size_t slot, const int32_t *tokens,
                        size_t count)
{
    struct page_table *beams = decoder->beams + slot * decoder->size.width;
    for (size_t beam = 0; beam < decoder->size.width; beam++)
        pages_truncate(&decoder->pool, &beams[beam], 0);
    for (size_t row = 0; row < count; row++)
        decoder->rows[row] = append(decoder, beams, tokens[row]);
    pages_list(beams, decoder->size.context, decoder->pages);
    name_source(decoder, 0, slot, decoder->lengths[slot]);
}

clinfer_status beam_decoder_prompt(struct beam_decoder *decoder, struct scheduler *scheduler,
                                   size_t slot, const int32_t *tokens, size_t count, size_t marked,
                                   clinfer_error *error)
{
    size_t logit_rows = marked + 1 == count ? 1 : 2;
    beam_decoder_write(decoder, slot, tokens, count);
    decoder->rows[0].output = (int32_t)marked;
    decoder->rows[logit_rows - 1].output = (int32_t)count - 1;
    return run(decoder, scheduler, (struct beam_shape){1, count, logit_rows, count, 0, 0}, error);
}

/* Spare rows repeat the first, so that one plan serves the whole search. */
static const struct hypothesis *hypothesis_in(const struct beam_step *step, size_t row)
{
    return &step->search->living[row < step->search->living_count ? row : 0];
}

static void write_step(struct beam_decoder *decoder, const struct beam_step *step, size_t index,
                       size_t width, size_t span)
{
    struct page_table *beams = decoder->beams + step->slot * decoder->size.width;
    for (size_t row = 0; row < width; row++)
        pages_share(&decoder->pool, &beams[hypothesis_in(step, row)->parent],
                    &decoder->children[row], step->position);
    for (size_t row = 0; row < decoder->size.width; row++) {
        struct page_table parent = beams[row];
        pages_truncate(&decoder->pool, &parent, 0);
        beams[row] = decoder->children[row];
        decoder->children[row] = parent;
    }
    for (size_t row = 0, at = index * width; row < width; row++, at++) {
        const struct hypothesis *own = hypothesis_in(step, row);
        decoder->rows[at] = append(decoder, &beams[row],
                                   own->count ? own->tokens[own->count - 1] : step->first_token);
        pages_list(&beams[row], span, decoder->pages + at * span);
    }
    name_source(decoder, index, step->slot, decoder->lengths[step->slot]);
}

static void write_padding(struct beam_decoder *decoder, size_t slot, size_t index, size_t width,
                          size_t span)
{
    for (size_t at = index * width; at < (index + 1) * width; at++) {
        decoder->rows[at] = (struct batch_row){.slot = decoder->spare_page};
        decoder->pages[at * span] = decoder->spare_page;
    }
    name_source(decoder, index, slot, 1);
}

static struct beam_shape write_steps(struct beam_decoder *decoder, const struct beam_step *steps,
                                     size_t count, size_t width, size_t span)
{
    size_t step = decoder->size.slot_step ? decoder->size.slot_step : SLOT_STEP;
    size_t sources =
        count <= step ? count : size_min(round_up(count, size_max(step, 1)), decoder->size.slots);
    for (size_t index = 0; index < sources; index++) {
        if (index < count)
            write_step(decoder, &steps[index], index, width, span);
        else
            write_padding(decoder, steps->slot, index, width, span);
    }
    size_t rows = sources * width;
    return (struct beam_shape){sources, rows, rows, rows == 1, span, 0};
}

clinfer_status beam_decoder_step(struct beam_decoder *decoder, struct scheduler *scheduler,
                                 const struct beam_step *steps, size_t count, size_t width,
                                 clinfer_error *error)
{
    return run(decoder, scheduler, write_steps(decoder, steps, count, width, decoder->size.context),
               error);
}

/* Rows are many and short here, so page tables as wide as the context would be most of the input.
 */
clinfer_status beam_decoder_rank(struct beam_decoder *decoder, struct scheduler *scheduler,
                                 const struct beam_step *steps, size_t count, size_t width,
                                 size_t most, clinfer_error *error)
{
    size_t span = LEAST_SPAN;
    for (size_t index = 0; index < count; index++)
        while (span <= steps[index].position)
            span *= 2;
    struct beam_shape shape =
        write_steps(decoder, steps, count, width, size_min(span, decoder->size.context));
    shape.chunk_rows = 0;
    shape.ranked = most;
    return run(decoder, scheduler, shape, error);
}
