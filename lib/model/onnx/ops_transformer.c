/* The parts of transformers that onnxruntime's optimiser and model builder fuse. */
#include "model/onnx/attention.h"

#include <inttypes.h>
#include <math.h>

#define FUSED_EPSILON 1e-12F

static struct tensor *plus_input(struct lowering *at, struct tensor *x, size_t input)
{
    return input_of(at, input) ? BINARY(ADD, x, operand(at, input)) : x;
}

/* The simplified one has no bias after the norm, so its bias before it is an input earlier. */
static void lower_skip_norm(struct lowering *at)
{
    enum norm_kind kind = (enum norm_kind)at->operation->op->variant;
    struct tensor *x = plus_input(at, operand(at, 0), kind == NORM_LAYER ? 4 : 3);
    x = plus_input(at, x, 1);
    struct tensor *scale = operand(at, 2), *bias = kind == NORM_LAYER ? operand(at, 3) : NULL;
    give(at, 0, normalised(at, kind, x, scale, bias, real_attribute(at, "epsilon", FUSED_EPSILON)));
    give(at, 3, x);
}

/* The quantised form has a scale and a zero point for each table and each part of the norm. */
static struct tensor *decoded(struct lowering *at, struct tensor *x, size_t input)
{
    enum {
        TO_SCALE = 6,
        TO_ZERO = 11
    };
    if (!x || !at->operation->op->variant)
        return x;
    x = BINARY(SUBTRACT, graph_convert(at->graph, x, TYPE_F32), real_operand(at, input + TO_ZERO));
    return BINARY(MULTIPLY, x, operand(at, input + TO_SCALE));
}

static struct tensor *looked_up(struct lowering *at, size_t table, size_t ids)
{
    struct tensor *rows = operand(at, table);
    rows =
        rows ? graph_take(at->graph, rows, indices_within(at, ids, rows->shape.sizes, 1), 0) : NULL;
    return decoded(at, rows, table);
}

static void lower_embed_norm(struct lowering *at)
{
    enum {
        IDS,
        SEGMENT_IDS,
        WORDS,
        POSITIONS,
        SEGMENTS,
        SCALE,
        BIAS,
        MASK,
        POSITION_IDS
    };
    const struct shape *shape = shape_of(at, IDS);
    struct tensor *x = looked_up(at, WORDS, IDS);
    struct tensor *positions =
        input_of(at, POSITION_IDS) && !at->operation->op->variant
            ? looked_up(at, POSITIONS, POSITION_IDS)
            : decoded(at, graph_narrow(at->graph, operand(at, POSITIONS), 0, 0, shape_width(shape)),
                      POSITIONS);
    x = BINARY(ADD, x, positions);
    if (input_of(at, SEGMENTS))
        x = BINARY(ADD, x, looked_up(at, SEGMENTS, SEGMENT_IDS));
    struct tensor *scale = decoded(at, operand(at, SCALE), SCALE),
                  *bias = decoded(at, operand(at, BIAS), BIAS);
    give(at, 0,
         normalised(at, NORM_LAYER, x, scale, bias, real_attribute(at, "epsilon", FUSED_EPSILON)));
    give(at, 2, x);
    struct tensor *mask =
        input_of(at, MASK) ? real_operand(at, MASK) : graph_fill(at->graph, TYPE_F32, *shape, 0);
    mask = graph_convert(at->graph, BINARY(EQUAL, mask, SCALAR(1)), TYPE_F32);
    give(at, 1, graph_reduce(at->graph, REDUCE_SUM, mask, 1U << 1, false));
}

/* Lengths, ends and then starts, or a value for each key or each score. */
static void apply_padding(struct lowering *at, struct attending *parts, size_t input)
{
    struct tensor *mask = real_operand(at, input);
    if (!mask || !parts->keys)
        return;
    size_t batch = shape_of(at, 0)->sizes[0], keys = parts->keys->shape.sizes[2];
    double hidden = real_attribute(at, "mask_filter_value", -10000);
    if (mask->shape.rank > 3 || (mask->shape.rank == 1 && tensor_width(mask) > 2 * batch)) {
        lowering_lacks(at, "attention masks with four axes or cumulative lengths");
    } else if (mask->shape.rank > 1) {
        mask = RESHAPED(mask, mask->shape.sizes[0], 1,
                        shape_span(&mask->shape, 1, mask->shape.rank - 1), tensor_width(mask));
        attend_only(at, parts, BINARY(GREATER, mask, SCALAR(0)), hidden);
    } else {
        bool has_starts = tensor_width(mask) > batch;
        struct tensor *places = lowering_count_up(at, keys, 1);
        mask = RESHAPED(mask, 1U + has_starts, batch, 1, 1, 1);
        struct tensor *sees = BINARY(LESS, places, entry_along(at, mask, 0, 0));
        if (has_starts)
            sees = BINARY(AND, sees, BINARY(GREATER_EQUAL, places, entry_along(at, mask, 0, 1)));
        attend_only(at, parts, sees, hidden);
    }
}

static void give_attended(struct lowering *at, struct attending *parts, size_t mask, size_t bias)
{
    parts->scale = real_attribute(at, "scale", 0);
    apply_padding(at, parts, mask);
    attend_biased(at, parts, operand(at, bias));
    if (parts->queries && parts->keys && whole_attribute(at, "unidirectional", 0))
        attend_within(
            at, parts,
            SCALAR((double)parts->keys->shape.sizes[2] - (double)parts->queries->shape.sizes[2]),
            -1, 0);
    give(at, 0, join_heads(at, attend(at, parts)));
}

/* `all` has the queries, keys and values side by side, and a past has the last two. */
static void attend_to_projected(struct lowering *at, struct tensor *all, size_t mask, size_t past,
                                size_t bias)
{
    struct wholes sizes = wholes_of(at, ABSENT, "qkv_hidden_sizes");
    if (!all || !lowering_expect(at, all, SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE), "input"))
        return;
    struct tensor *parts[3];
    for (size_t index = 0, start = 0; index < 3; index++) {
        size_t size = sizes.count == 3 ? (size_t)sizes.items[index] : tensor_width(all) / 3;
        parts[index] = split_heads(at, graph_narrow(at->graph, all, 2, start, size),
                                   head_count(at, "num_heads"));
        if (index > 0)
            parts[index] =
                after_past(at, entry_along(at, operand(at, past), 0, index - 1), parts[index]);
        start += size;
    }
    give_attended(at,
                  &(struct attending){.queries = parts[0], .keys = parts[1], .values = parts[2]},
                  mask, bias);
    if (!output_of(at, 1) || !parts[1])
        return;
    const size_t *each = parts[1]->shape.sizes;
    give(at, 1,
         RESHAPED(graph_concat(at->graph, parts + 1, 2, 0), 2, each[0], each[1], each[2], each[3]));
}

static void lower_attention(struct lowering *at)
{
    attend_to_projected(at, plus_input(at, times_input(at, operand(at, 0), 1), 2), 3, 4, 5);
}

static void lower_quantised_attention(struct lowering *at)
{
    enum {
        INPUT,
        WEIGHT,
        BIAS,
        INPUT_SCALE,
        WEIGHT_SCALE,
        MASK,
        INPUT_ZERO,
        WEIGHT_ZERO,
        PAST
    };
    struct tensor *x = real_operand(at, INPUT), *scale = operand(at, INPUT_SCALE);
    if (input_of(at, INPUT_ZERO))
        x = BINARY(SUBTRACT, x, real_operand(at, INPUT_ZERO));
    x = product_of_levels(at, x, WEIGHT, WEIGHT_ZERO);
    x = BINARY(MULTIPLY, x, BINARY(MULTIPLY, scale, operand(at, WEIGHT_SCALE)));
    attend_to_projected(at, plus_input(at, x, BIAS), MASK, PAST, ABSENT);
}

static void lower_multi_head(struct lowering *at)
{
    enum {
        BIAS = 3,
        MASK,
        SCORE_BIAS,
        PAST_KEY
    };
    struct tensor *parts[3], *bias = operand(at, BIAS);
    if (!input_of(at, 1) || !input_of(at, 2))
        lowering_lacks(at, "MultiHeadAttention with packed queries, keys or values");
    for (size_t index = 0, start = 0; index < 3; index++) {
        struct tensor *x = operand(at, index);
        if (!x)
            return;
        /* Keys and values whose heads are split already have their bias. */
        if (bias && x->shape.rank == 3) {
            x = BINARY(ADD, x, graph_narrow(at->graph, bias, 0, start, tensor_width(x)));
            start += shape_width(shape_of(at, index));
        }
        x = split_heads(at, x, head_count(at, "num_heads"));
        parts[index] = index ? after_past(at, operand(at, PAST_KEY + index - 1), x) : x;
    }
    give_attended(at,
                  &(struct attending){.queries = parts[0], .keys = parts[1], .values = parts[2]},
                  MASK, SCORE_BIAS);
    give(at, 1, parts[1]);
    give(at, 2, parts[2]);
}

/* [count, tokens]: from each start on, and within the rows of input `table`. */
static struct tensor *positions_from(struct lowering *at, const int64_t *starts, size_t count,
                                     size_t tokens, size_t table)
{
    size_t rows = input_of(at, table) ? shape_of(at, table)->sizes[0] : 0;
    int64_t *positions = lowering_allocate(at, count * tokens, sizeof *positions);
    for (size_t index = 0; positions && index < count * tokens; index++) {
        size_t start = (size_t)starts[index / tokens];
        if (start > rows || tokens > rows - start)
            lowering_refuse(at, "a position is beyond its %zu cosines", rows);
        positions[index] = (int64_t)(start + index % tokens);
    }
    return graph_constant(at->graph, TYPE_I64, SHAPE(count, tokens), positions);
}

static void lower_rotary(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    struct wholes given = wholes_of(at, 1, NULL);
    size_t heads =
        whole_attribute(at, "num_heads", 0)
            ? head_count(at, "num_heads")
            : size_max(shape_width(shape) / size_max(2 * shape_width(shape_of(at, 2)), 1), 1);
    struct tensor *x = split_heads(at, operand(at, 0), heads);
    if (!x)
        return;
    struct tensor *positions = given.count == 1
                                   ? positions_from(at, given.items, 1, x->shape.sizes[2], 2)
                                   : indices_within(at, 1, shape_of(at, 2)->sizes, 1);
    x = rotated_at(at, x, 2, positions, whole_attribute(at, "interleaved", 0));
    give(at, 0, shape->rank == 3 ? join_heads(at, x) : x);
}

/* The inputs of GroupQueryAttention. */
enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITION_IDS,
    SCORE_BIAS,
    SINKS,
};

/* How many tokens each sequence had before. A first prompt may be padded at its end. */
static const int64_t *past_lengths(struct lowering *at, size_t tokens, size_t total)
{
    struct wholes last = wholes_of(at, LAST_POSITIONS, NULL);
    size_t held = input_of(at, PAST_KEY) ? shape_of(at, PAST_KEY)->sizes[2] : 0;
    if (last.count != shape_of(at, QUERY)->sizes[0] || total > ARRAY_LIMIT || total < tokens)
        lowering_refuse(at, "its lengths do not match its inputs");
    int64_t *lengths = lowering_allocate(at, last.count, sizeof *lengths);
    for (size_t index = 0; lengths && total > tokens && index < last.count; index++) {
        size_t length = (size_t)last.items[index] + 1 - tokens;
        if (length > size_min(held, total - tokens))
            lowering_refuse(at, "position %" PRId64 " does not match its past and total lengths",
                            last.items[index]);
        lengths[index] = (int64_t)length;
    }
    return lowering_failed(at) ? NULL : lengths;
}

/* Each sequence's past, its new tokens, and zeros up to the size of the cache. */
static struct tensor *cached(struct lowering *at, size_t input, struct tensor *x,
                             const int64_t *lengths, size_t total)
{
    struct tensor *past = operand(at, input);
    size_t batch = shape_of(at, QUERY)->sizes[0];
    struct tensor **sequences = lowering_allocate(at, batch, sizeof(struct tensor *));
    if (!x || !sequences)
        return NULL;
    size_t size = size_max(total, past ? past->shape.sizes[2] : 0);
    for (size_t index = 0; index < batch; index++) {
        size_t length = (size_t)lengths[index];
        ptrdiff_t before[MAX_RANK] = {0},
                  after[MAX_RANK] = {[2] = (ptrdiff_t)(size - length - x->shape.sizes[2])};
        struct tensor *own =
            past ? graph_narrow(at->graph, graph_narrow(at->graph, past, 0, index, 1), 2, 0, length)
                 : NULL;
        own = after_past(at, own, graph_narrow(at->graph, x, 0, index, 1));
        sequences[index] = graph_pad(at->graph, own, before, after, PAD_CONSTANT, 0);
    }
    return graph_concat(at->graph, sequences, batch, 0);
}

static void read_group_heads(struct lowering *at, struct attending *parts)
{
    size_t heads = head_count(at, "num_heads"), key_heads = head_count(at, "kv_num_heads");
    if (input_of(at, KEY)) {
        parts->queries = split_heads(at, operand(at, QUERY), heads);
        parts->keys = split_heads(at, operand(at, KEY), key_heads);
        parts->values = split_heads(at, operand(at, VALUE), key_heads);
        return;
    }
    struct tensor *all = split_heads(at, operand(at, QUERY), heads + 2 * key_heads);
    parts->queries = graph_narrow(at->graph, all, 1, 0, heads);
    parts->keys = graph_narrow(at->graph, all, 1, heads, key_heads);
    parts->values = graph_narrow(at->graph, all, 1, heads + key_heads, key_heads);
}

static void lower_group_query(struct lowering *at)
{
    struct attending parts = {.scale = real_attribute(at, "scale", 0),
                              .soft_cap = real_attribute(at, "softcap", 0)};
    if (shape_of(at, QUERY)->rank != 3 || !input_of(at, TOTAL_LENGTH))
        lowering_refuse(at, "it needs queries with three axes, and a total length");
    size_t batch = shape_of(at, QUERY)->sizes[0], tokens = shape_of(at, QUERY)->sizes[1];
    size_t total = (size_t)float_to_integer(scalar_of(at, TOTAL_LENGTH, 0));
    const int64_t *lengths = past_lengths(at, tokens, total);
    read_group_heads(at, &parts);
    if (!lengths)
        return;
    if (whole_attribute(at, "do_rotary", 0)) {
        struct tensor *positions =
            input_of(at, POSITION_IDS) && input_of(at, COSINES)
                ? indices_within(at, POSITION_IDS, shape_of(at, COSINES)->sizes, 1)
                : positions_from(at, lengths, batch, tokens, COSINES);
        bool interleaved = whole_attribute(at, "rotary_interleaved", 0);
        parts.queries = rotated_at(at, parts.queries, COSINES, positions, interleaved);
        parts.keys = rotated_at(at, parts.keys, COSINES, positions, interleaved);
    }
    parts.keys = cached(at, PAST_KEY, parts.keys, lengths, total);
    parts.values = cached(at, PAST_VALUE, parts.values, lengths, total);
    give(at, 1, parts.keys);
    give(at, 2, parts.values);
    parts.keys = graph_narrow(at->graph, parts.keys, 2, 0, total);
    parts.values = graph_narrow(at->graph, parts.values, 2, 0, total);
    struct tensor *offsets = graph_constant(at->graph, TYPE_I64, SHAPE(batch, 1, 1, 1), lengths);
    int64_t window = whole_attribute(at, "local_window_size", -1);
    attend_within(at, &parts, graph_convert(at->graph, offsets, TYPE_F32),
                  window > 0 ? window - 1 : -1, 0);
    attend_only(
        at, &parts,
        BINARY(LESS_EQUAL, lowering_count_up(at, total, 1), per_sequence(at, LAST_POSITIONS)),
        -INFINITY);
    attend_biased(at, &parts, operand(at, SCORE_BIAS));
    parts.sinks = input_of(at, SINKS)                             ? operand(at, SINKS)
                  : whole_attribute(at, "smooth_softmax", 0) == 1 ? SCALAR(0)
                                                                  : NULL;
    give(at, 0, join_heads(at, attend(at, &parts)));
}

/* clang-format off */
#define FUSED (REAL_ONLY | NEVER_FOLDS | NO_FLOAT64)
#define HEADS "num_heads scale mask_filter_value unidirectional"
#define PROJECTING HEADS " do_rotary=0 past_present_share_buffer=0"

const struct onnx_op onnx_transformer_ops[] = {
    {MICROSOFT "SkipLayerNormalization", lower_skip_norm, NULL, "0--0", "epsilon", NORM_LAYER, 3, 5, .flags = FUSED},
    {MICROSOFT "SkipSimplifiedLayerNormalization", lower_skip_norm, NULL, "0--0", "epsilon", NORM_RMS, 3, 4, .flags = FUSED},
    {MICROSOFT "EmbedLayerNormalization", lower_embed_norm, NULL, "2n2", "epsilon mask_index_type", false, 1, 9, .flags = NEVER_FOLDS | NO_FLOAT64 | SEES_INTEGERS},
    {MICROSOFT "QEmbedLayerNormalization", lower_embed_norm, NULL, "fn", "epsilon mask_index_type", true, 1, 18, .flags = NEVER_FOLDS | NO_FLOAT64 | SEES_INTEGERS},
    {MICROSOFT "Attention", lower_attention, NULL, "00", PROJECTING " qkv_hidden_sizes rotary_embedding_dim", 0, 2, 6, .flags = FUSED},
    {MICROSOFT "QAttention", lower_quantised_attention, NULL, "22", PROJECTING, 0, 5, 9, .flags = NEVER_FOLDS | NO_FLOAT64 | TAKES_LEVELS},
    {MICROSOFT "MultiHeadAttention", lower_multi_head, NULL, "000", HEADS, 0, 1, 8, .flags = FUSED},
    {MICROSOFT "RotaryEmbedding", lower_rotary, NULL, "0", "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale", 0, 4, 4, 0x2, .flags = FUSED},
    {MICROSOFT "GroupQueryAttention", lower_group_query, NULL, "000",
     "num_heads kv_num_heads scale softcap do_rotary rotary_interleaved local_window_size smooth_softmax causal=1 qk_output=0 "
     "sliding_window_cache=0 k_quant_type=NONE v_quant_type=NONE kv_cache_bit_width q_norm_epsilon k_norm_epsilon qk_norm_epsilon",
     0, 1, 12, 1 << LAST_POSITIONS | 1 << TOTAL_LENGTH, .flags = FUSED | SEES_INTEGERS},
    {0},
};
/* clang-format on */
