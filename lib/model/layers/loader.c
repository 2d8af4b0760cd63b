#include "model/layers/loader.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES 160
#define NO_EXPERT SIZE_MAX

/* False if the naming has no such spelling. */
static bool spell(const struct finder *finder, enum part part, size_t spelling, size_t expert,
                  const char *suffix, char name[NAME_BYTES])
{
    const struct naming *naming = finder->naming, *base = naming->base ? naming->base : naming;
    const char *stem = (naming->parts[part][0] ? naming : base)->parts[part][spelling];
    const char *root = part == PART_HEAD ? "" : finder->root;
    if (!stem)
        return false;
    if (part >= PART_EMBEDDING)
        snprintf(name, NAME_BYTES, "%s%s.%s", root, stem, suffix);
    else if (expert == NO_EXPERT)
        snprintf(name, NAME_BYTES, "%s%s%zu.%s.%s", root, base->layers, finder->layer, stem,
                 suffix);
    else
        snprintf(name, NAME_BYTES, "%s%s%zu.%s%zu.%s.%s", root, base->layers, finder->layer,
                 base->experts, expert, stem, suffix);
    return true;
}

static const struct stored_tensor *look_up(struct finder *finder, enum part part, size_t expert,
                                           const char *suffix)
{
    char name[NAME_BYTES];
    for (size_t i = 0; i < MAX_SPELLINGS && !fetch_failed(&finder->fetcher); i++) {
        const struct stored_tensor *tensor = spell(finder, part, i, expert, suffix, name)
                                                 ? checkpoint_find(finder->fetcher.checkpoint, name)
                                                 : NULL;
        if (tensor) {
            finder->used[tensor - finder->fetcher.checkpoint->tensors] = true;
            return tensor;
        }
    }
    return NULL;
}

bool finder_can_name(const struct finder *finder, enum part part)
{
    char name[NAME_BYTES];
    return spell(finder, part, 0, NO_EXPERT, "weight", name);
}

const struct stored_tensor *finder_peek(struct finder *finder, enum part part)
{
    return look_up(finder, part, NO_EXPERT, "weight");
}

void finder_start(struct finder *finder)
{
    static const char *const roots[] = {"model.language_model.", "language_model.model.", "",
                                        "transformer.", "model."};
    threads_create(0, &finder->threads, &finder->fetcher.error);
    finder->used = fetch_memory(&finder->fetcher, finder->fetcher.checkpoint->tensor_count + 1,
                                sizeof *finder->used);
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        finder->root = finder->fetcher.checkpoint->format == FORMAT_GGUF ? "" : roots[i];
        if (finder_peek(finder, PART_EMBEDDING))
            break;
    }
}

static const struct stored_tensor *require_weight(struct finder *finder, enum part part,
                                                  size_t expert, struct shape shape)
{
    char name[NAME_BYTES] = "";
    spell(finder, part, 0, expert, "weight", name);
    return fetch_check(&finder->fetcher, look_up(finder, part, expert, "weight"), name, shape);
}

static struct tensor make_vector(struct finder *finder, const struct stored_tensor *tensor,
                                 struct row_range range, float added)
{
    float *values = fetch_floats(&finder->fetcher, tensor);
    if (!values)
        return (struct tensor){0};
    for (size_t i = 0; i < range.count; i++)
        values[i] = values[row_in_range(range, i)] + added;
    return tensor_weight(TYPE_F32, SHAPE(range.count), values, false);
}

static struct tensor load_bias(struct finder *finder, enum part part, size_t size,
                               struct row_range range)
{
    const struct stored_tensor *bias = look_up(finder, part, NO_EXPERT, "bias");
    if (bias)
        bias = fetch_check(&finder->fetcher, bias, bias->name, SHAPE(size));
    return make_vector(finder, bias, range, 0);
}

struct parameter finder_norm(struct finder *finder, enum part part, size_t width, bool biased)
{
    const struct stored_tensor *weight = require_weight(finder, part, NO_EXPERT, SHAPE(width));
    float added = finder->naming->norms_minus_one ? 1 : 0;
    struct parameter norm = {.weight = make_vector(finder, weight, rows_from(0, width), added)};
    if (biased)
        norm.bias = load_bias(finder, part, width, rows_from(0, width));
    return norm;
}

static enum type type_to_keep(const struct finder *finder, enum type stored, size_t width)
{
    bool quantise = finder->quantize != TYPE_NONE && !type_is_quantised(stored) &&
                    width % type_traits(finder->quantize)->block_values == 0;
    return quantise ? finder->quantize : stored;
}

static void copy_rows(struct finder *finder, const struct row_source *source,
                      struct row_range range, enum type type, void *out)
{
    if (!fetch_failed(&finder->fetcher) && !rows_copy(finder->threads, source, range, type, out))
        LATCH_MEMORY(&finder->fetcher.error, source->tensor->file);
}

static struct tensor make_matrix(struct finder *finder, const struct row_source *source,
                                 struct row_range range, struct shape shape)
{
    if (!source->tensor)
        return (struct tensor){0};
    enum type type = type_to_keep(finder, source->tensor->type, source->width);
    size_t row_bytes = type_bytes(type, source->width);
    if (type == source->tensor->type && !source->transposed && range.run == range.count)
        return tensor_weight(type, shape, source->tensor->data + range.first * row_bytes, true);
    void *data = fetch_memory(&finder->fetcher, range.count, row_bytes);
    copy_rows(finder, source, range, type, data);
    return tensor_weight(type, shape, data, false);
}

struct parameter finder_rows(struct finder *finder, enum part part, size_t rows, size_t width,
                             struct row_range range, bool biased)
{
    struct row_source source = {.rows = rows, .width = width};
    source.transposed = finder->naming->transposed && part < PART_EMBEDDING;
    source.tensor = require_weight(finder, part, NO_EXPERT,
                                   source.transposed ? SHAPE(width, rows) : SHAPE(rows, width));
    struct parameter matrix = {.weight =
                                   make_matrix(finder, &source, range, SHAPE(range.count, width))};
    if (biased)
        matrix.bias = load_bias(finder, part, rows, range);
    return matrix;
}

static struct tensor stack_experts(struct finder *finder, enum part part, size_t experts,
                                   size_t rows, size_t width)
{
    const struct stored_tensor *first = require_weight(finder, part, 0, SHAPE(rows, width));
    if (!first)
        return (struct tensor){0};
    enum type type = type_to_keep(finder, first->type, width);
    size_t bytes = type_bytes(type, rows * width);
    unsigned char *data = fetch_memory(&finder->fetcher, experts, bytes);
    for (size_t expert = 0; expert < experts && data && !fetch_failed(&finder->fetcher); expert++) {
        struct row_source source = {.rows = rows, .width = width};
        source.tensor = require_weight(finder, part, expert, SHAPE(rows, width));
        if (!source.tensor)
            break;
        if (source.tensor->type != first->type)
            LATCH(&finder->fetcher.error, CLINFER_ERROR_UNSUPPORTED, source.tensor->file,
                  "tensor %s has another type than its layer's first expert", source.tensor->name);
        copy_rows(finder, &source, rows_from(0, rows), type, data + expert * bytes);
    }
    return tensor_weight(type, SHAPE(experts, rows, width), data, false);
}

struct parameter finder_experts(struct finder *finder, enum part part, size_t experts, size_t rows,
                                size_t width)
{
    if (finder->naming->experts)
        return (struct parameter){.weight = stack_experts(finder, part, experts, rows, width)};
    struct shape shape = SHAPE(experts, rows, width);
    struct row_source source = {.tensor = require_weight(finder, part, NO_EXPERT, shape),
                                .rows = experts * rows,
                                .width = width};
    return (struct parameter){.weight =
                                  make_matrix(finder, &source, rows_from(0, source.rows), shape)};
}

/* Buffers that old checkpoints saved, RoPE factors (read with the configuration), and Gemma 3's
 * image encoder. */
static bool is_harmless(const char *name)
{
    static const char *const endings[] = {".rotary_emb.inv_freq",     ".attn.bias",
                                          ".attn.masked_bias",        "rope_freqs.weight",
                                          "rope_factors_long.weight", "rope_factors_short.weight"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (text_ends(name, endings[i]))
            return true;
    }
    return strstr(name, "vision_tower.") || strstr(name, "multi_modal_projector.");
}

clinfer_status finder_finish(struct finder *finder, clinfer_error *error)
{
    for (size_t i = 0;
         i < finder->fetcher.checkpoint->tensor_count && !fetch_failed(&finder->fetcher); i++) {
        const struct stored_tensor *tensor = &finder->fetcher.checkpoint->tensors[i];
        if (!finder->used[i] && !is_harmless(tensor->name))
            LATCH(&finder->fetcher.error, CLINFER_ERROR_UNSUPPORTED, tensor->file,
                  "tensor %.200s has no place in this architecture as clinfer knows it",
                  tensor->name);
    }
    threads_free(finder->threads);
    return latch_report(&finder->fetcher.error, error);
}
