/* The standard's Attention and RotaryEmbedding. */
#include "model/onnx/attention.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    LENGTHS,
};

/* Keys beyond a short mask are hidden. */
static void apply_mask(struct lowering *at, struct attending *parts, size_t keys)
{
    struct tensor *mask = operand(at, MASK);
    if (!mask || mask->shape.rank == 0)
        return;
    if (mask->type == TYPE_BOOL)
        mask = WHERE(mask, SCALAR(0), SCALAR(-INFINITY));
    ptrdiff_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    after[shape_of(at, MASK)->rank - 1] =
        (ptrdiff_t)(keys - size_min(keys, shape_width(shape_of(at, MASK))));
    attend_biased(at, parts, graph_pad(at->graph, mask, before, after, PAD_CONSTANT, -INFINITY));
}

static void lower_attention(struct lowering *at)
{
    bool is_joined = shape_of(at, QUERY)->rank == 3;
    size_t key_heads = is_joined ? head_count(at, "kv_num_heads") : 1;
    struct attending parts = {.scale = real_attribute(at, "scale", 0),
                              .soft_cap = real_attribute(at, "softcap", 0),
                              .wants_stages = output_of(at, 3) != NULL};
    parts.queries =
        split_heads(at, operand(at, QUERY), is_joined ? head_count(at, "q_num_heads") : 1);
    parts.keys = split_heads(at, operand(at, KEY), key_heads);
    parts.keys = after_past(at, operand(at, PAST_KEY), parts.keys);
    parts.values = split_heads(at, operand(at, VALUE), key_heads);
    parts.values = after_past(at, operand(at, PAST_VALUE), parts.values);
    if (!parts.queries || !parts.keys)
        return;
    size_t keys = parts.keys->shape.sizes[2];
    apply_mask(at, &parts, keys);
    struct tensor *offsets =
        SCALAR(input_of(at, PAST_KEY) ? (double)shape_of(at, PAST_KEY)->sizes[2] : 0);
    if (input_of(at, LENGTHS)) {
        struct tensor *lengths = per_sequence(at, LENGTHS);
        attend_only(at, &parts, BINARY(LESS, lowering_count_up(at, keys, 1), lengths), -INFINITY);
        offsets = BINARY(SUBTRACT, lengths, SCALAR((double)parts.queries->shape.sizes[2]));
    }
    attend_within(
        at, &parts, offsets, whole_attribute(at, "left_window_size", -1),
        whole_attribute(at, "is_causal", 0) ? 0 : whole_attribute(at, "right_window_size", -1));
    struct tensor *x = attend(at, &parts);
    give(at, 0, is_joined ? join_heads(at, x) : x);
    give(at, 1, parts.keys);
    give(at, 2, parts.values);
    if (parts.wants_stages)
        give(at, 3, parts.stages[whole_attribute(at, "qk_matmul_output_mode", 0) & 3]);
}

static void lower_rotary(struct lowering *at)
{
    bool is_joined = shape_of(at, 0)->rank == 3,
         interleaved = whole_attribute(at, "interleaved", 0);
    struct tensor *x = split_heads(at, operand(at, 0), is_joined ? head_count(at, "num_heads") : 1);
    if (input_of(at, 3)) {
        x = rotated_at(at, x, 1, indices_within(at, 3, shape_of(at, 1)->sizes, 1), interleaved);
    } else {
        struct tensor *cosines = operand(at, 1);
        x = rotated(at, x, cosines, operand(at, 2), interleaved);
    }
    give(at, 0, is_joined ? join_heads(at, x) : x);
}

/* clang-format off */
const struct onnx_op onnx_attention_ops[] = {
    {"Attention", lower_attention, NULL, "0020",
     "is_causal kv_num_heads q_num_heads left_window_size right_window_size qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision",
     0, 3, 7, .flags = REAL_ONLY | NEVER_FOLDS},
    {"RotaryEmbedding", lower_rotary, NULL, "0", "interleaved num_heads rotary_embedding_dim", 0, 3, 4, .flags = REAL_ONLY | NEVER_FOLDS | SEES_INTEGERS},
    {0},
};
/* clang-format on */
