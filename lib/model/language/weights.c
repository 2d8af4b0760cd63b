#include "model/language/weights.h"

#include "model/layers/loader.h"

#include <string.h>

static struct parameter load_matrix(struct finder *finder, enum part part, size_t rows,
                                    size_t width, bool biased)
{
    return finder_rows(finder, part, rows, width, rows_from(0, rows), biased);
}

static void load_qkv(struct finder *finder, const struct config *config, struct parameter *parts)
{
    size_t keys = config->key_heads * config->head_size;
    const size_t sizes[] = {config->heads * config->head_size, keys, keys};
    size_t total = sizes[0] + 2 * keys;
    size_t groups = finder->naming->grouped_qkv ? config->key_heads : 1;
    bool joined = !finder_can_name(finder, PART_QUERY) || finder_peek(finder, PART_JOINED_QKV);
    struct row_range range = {.stride = total / groups};
    for (enum part part = PART_QUERY; part <= PART_VALUE; part++) {
        range.first += range.run;
        range.count = sizes[part - PART_QUERY];
        range.run = range.count / groups;
        parts[part] = joined
                          ? finder_rows(finder, PART_JOINED_QKV, total, config->width, range, true)
                          : load_matrix(finder, part, range.count, config->width, true);
    }
}

static void load_experts(struct finder *finder, const struct config *config,
                         struct parameter *parts)
{
    size_t experts = config->experts, inner = config->expert_width, width = config->width;
    parts[PART_EXPERT_GATE] = finder_experts(finder, PART_EXPERT_GATE, experts, inner, width);
    parts[PART_EXPERT_UP] = finder_experts(finder, PART_EXPERT_UP, experts, inner, width);
    parts[PART_EXPERT_DOWN] = finder_experts(finder, PART_EXPERT_DOWN, experts, width, inner);
    /* The router is small, and its rounding would change which experts run. */
    finder->quantize = TYPE_NONE;
    parts[PART_ROUTER] = load_matrix(finder, PART_ROUTER, experts, width, false);
}

static void load_feed(struct finder *finder, const struct config *config, struct parameter *parts)
{
    const struct architecture *architecture = config->architecture;
    size_t inner = config->feed_width, width = config->width;
    if (architecture->joined_gate_up) {
        parts[PART_GATE] =
            finder_rows(finder, PART_JOINED_GATE_UP, 2 * inner, width, rows_from(0, inner), false);
        parts[PART_UP] = finder_rows(finder, PART_JOINED_GATE_UP, 2 * inner, width,
                                     rows_from(inner, inner), false);
    } else {
        if (!architecture->plain_feed)
            parts[PART_GATE] = load_matrix(finder, PART_GATE, inner, width, false);
        parts[PART_UP] = load_matrix(finder, PART_UP, inner, width, architecture->plain_feed);
    }
    parts[PART_DOWN] = load_matrix(finder, PART_DOWN, width, inner, true);
}

static struct parameter load_norm(struct finder *finder, const struct config *config,
                                  enum part part)
{
    return finder_norm(finder, part, config->width, config->architecture->norm == NORM_LAYER);
}

static void load_layer(struct finder *finder, const struct config *config, struct parameter *parts)
{
    const struct architecture *architecture = config->architecture;
    parts[PART_ATTENTION_NORM] = load_norm(finder, config, PART_ATTENTION_NORM);
    load_qkv(finder, config, parts);
    if (architecture->head_norms) {
        parts[PART_QUERY_NORM] = finder_norm(finder, PART_QUERY_NORM, config->head_size, false);
        parts[PART_KEY_NORM] = finder_norm(finder, PART_KEY_NORM, config->head_size, false);
    }
    parts[PART_ATTENTION_OUTPUT] = load_matrix(finder, PART_ATTENTION_OUTPUT, config->width,
                                               config->heads * config->head_size, true);
    parts[PART_FEED_NORM] = load_norm(finder, config, PART_FEED_NORM);
    if (architecture->after_norms) {
        parts[PART_AFTER_ATTENTION_NORM] = load_norm(finder, config, PART_AFTER_ATTENTION_NORM);
        parts[PART_AFTER_FEED_NORM] = load_norm(finder, config, PART_AFTER_FEED_NORM);
    }
    if (architecture->experts && finder_peek(finder, PART_ROUTER))
        load_experts(finder, config, parts);
    else
        load_feed(finder, config, parts);
}

/* Some checkpoints store a tied head a second time. */
static bool is_copy(const struct stored_tensor *a, const struct stored_tensor *b)
{
    if (!a || !b || !a->data || a->type != b->type || !shape_equal(&a->shape, &b->shape))
        return false;
    size_t bytes = type_bytes(a->type, shape_count(&a->shape));
    bool same = memcmp(a->data, b->data, bytes) == 0;
    file_release_pages(a->data, bytes);
    file_release_pages(b->data, bytes);
    return same;
}

static void load_ends(struct finder *finder, const struct config *config, enum type quantize,
                      struct weights *weights)
{
    const struct stored_tensor *embedding = finder_peek(finder, PART_EMBEDDING);
    const struct stored_tensor *head = finder_peek(finder, PART_HEAD);
    bool tied = config->may_tie && (!head || is_copy(head, embedding));
    size_t tokens = embedding ? embedding->shape.sizes[0] : 0, width = config->width;
    tokens = size_max(size_min(tokens, MAX_WIDTH), 1);
    /* Four bits in the head cost far more accuracy than in any other matrix. */
    enum type head_type = quantize == TYPE_NONE ? TYPE_NONE : TYPE_Q8_0;

    finder->quantize = tied ? head_type : quantize;
    weights->embedding = load_matrix(finder, PART_EMBEDDING, tokens, width, false);
    finder->quantize = head_type;
    if (!tied)
        weights->head = load_matrix(finder, PART_HEAD, tokens, width, true);
    finder->quantize = TYPE_NONE;
    if (config->architecture->learned_positions)
        weights->positions = load_matrix(finder, PART_POSITIONS, config->context, width, false);
    weights->output_norm = load_norm(finder, config, PART_OUTPUT_NORM);
}

clinfer_status weights_load(const struct checkpoint *checkpoint, const struct config *config,
                            enum type quantize, struct arena *arena, struct weights *weights,
                            clinfer_error *error)
{
    *weights =
        (struct weights){.layers = arena_allocate(arena, config->layers, sizeof(struct layer))};
    if (!weights->layers)
        return FAIL_MEMORY(error, checkpoint->path);
    const struct architecture *architecture = config->architecture;
    struct finder finder = {
        .fetcher = {.checkpoint = checkpoint, .arena = arena},
        .naming = checkpoint->format == FORMAT_GGUF ? architecture->gguf_naming
                                                    : architecture->folder_naming,
    };
    finder_start(&finder);
    load_ends(&finder, config, quantize, weights);
    for (finder.layer = 0; finder.layer < config->layers; finder.layer++) {
        finder.quantize = quantize;
        load_layer(&finder, config, weights->layers[finder.layer].parts);
    }
    return finder_finish(&finder, error);
}
