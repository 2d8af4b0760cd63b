/* A stack of layers as data: a family's kind of layer, what its files call each tensor, and one
 * model's sizes. */
#pragma once

#include "graph/op.h"
#include "model/layers/rope.h"

#define MAX_LAYERS 1024

/* A part is a weight and, where the file has one, a bias. */
enum part {
    PART_ATTENTION_NORM,
    PART_QUERY,
    PART_KEY,
    PART_VALUE,
    PART_JOINED_QKV, /* in files only: loading splits it */
    PART_QUERY_NORM,
    PART_KEY_NORM,
    PART_VALUE_NORM, /* in no file: all ones */
    PART_SINKS,
    PART_ATTENTION_OUTPUT,
    PART_AFTER_ATTENTION_NORM,

    PART_MIXER_GATE, /* multiplies what a mixer gives */
    PART_MIXER_INPUT,
    PART_JOINED_MIXER_INPUT, /* in files only */
    PART_FILTERS,
    PART_STEPS,
    PART_STRENGTHS,
    PART_JOINED_STEPS, /* in files only */
    PART_STEP_BIAS,
    PART_RATES,
    PART_SKIPS,
    PART_MIXER_NORM,
    PART_MIXER_SCALE,
    PART_MIXER_OUTPUT, /* in files only */

    /* In latent attention, PART_KEY makes the latent, and the two norms are those of the ranks. */
    PART_QUERY_DOWN,
    PART_TURNED_QUERY, /* these two: the rows that RoPE turns, which loading splits off */
    PART_TURNED_KEY,
    PART_KEY_UP,
    PART_VALUE_UP,
    PART_JOINED_KV_UP, /* in files only */

    PART_CROSS_NORM,
    PART_CROSS_QUERY,
    PART_CROSS_KEY,
    PART_CROSS_VALUE,
    PART_JOINED_CROSS_KV, /* in files only */
    PART_CROSS_OUTPUT,
    PART_AFTER_CROSS_NORM,

    PART_FEED_NORM,
    PART_GATE,
    PART_UP,
    PART_JOINED_GATE_UP, /* in files only */
    PART_DOWN,
    PART_AFTER_FEED_NORM,
    PART_SHARED_GATE, /* weighs the feed-forward block beside the experts */
    PART_ROUTER,
    PART_CHOICE_BIAS, /* moves which experts are chosen, but not their weights */
    PART_EXPERT_GATE,
    PART_EXPERT_UP,
    PART_EXPERT_GATE_UP, /* instead of those two */
    PART_EXPERT_DOWN,
    /* With sandwich norms, the router, the experts and the shared block have their own. */
    PART_ROUTER_NORM,
    PART_EXPERT_SCALES,
    PART_EXPERTS_NORM,
    PART_AFTER_EXPERTS_NORM,
    PART_AFTER_SHARED_NORM,

    PART_INPUT_GATE, /* these three add the layer's own embedding of the token */
    PART_INPUT_OUTPUT,
    PART_AFTER_INPUT_NORM,
    PART_LAYER_SCALE,

    /* The convolutions of a residual unit. */
    PART_SHORTCUT,
    PART_FIRST_CONV,
    PART_SECOND_CONV,
    PART_THIRD_CONV,

    /* From here on, outside the layers. */
    PART_EMBEDDING,
    PART_LAYER_EMBEDDINGS,
    PART_LAYER_PROJECTION,
    PART_LAYER_PROJECTION_NORM,
    PART_STEM, /* the convolution that reads sound or pixels */
    PART_SECOND_STEM,
    PART_CLASS_TOKEN,
    PART_TOKEN_TYPES,
    PART_POSITIONS,
    PART_RELATIVE_BIAS,
    PART_EMBEDDING_NORM,
    PART_OUTPUT_NORM,
    PART_POOLER,
    PART_HEAD, /* a decoder's is absent if it is tied to the embedding */
    PART_COUNT,
};

#define MAX_SPELLINGS 2

struct naming {
    const struct naming *base; /* supplies the parts that are left out, as its base does */
    const char *root;          /* what most names may start with, unless that is "model." */
    const char *layers;        /* what comes before a layer's number */
    const char *experts;       /* before an expert's number, if each is a tensor of its own */
    const char *parts[PART_COUNT][MAX_SPELLINGS]; /* the first that the file has is used */
    bool norms_minus_one;                         /* norm weights are stored as w - 1 */
    bool transposed;                              /* a layer's matrices are [inputs, outputs] */
    bool grouped_qkv;  /* joined as Q...QKV for each key head, not as all Q, all K, all V */
    bool needs_biases; /* a part that may have a bias must have one */
    bool joined_gate_up;
    bool interleaved_experts; /* gpt-oss's, whose gate and up take turns; see interleaved.c */
    const char *const
        *ignored; /* optional, ending with NULL: words in the names of other models' tensors */
};

/* Where a layer normalises, for each sublayer f. */
enum norm_place {
    PRE_NORM,      /* x + f(norm(x)) */
    SANDWICH_NORM, /* x + after_norm(f(norm(x))) */
    OUTPUT_NORM,   /* x + after_norm(f(x)) */
    POST_NORM,     /* after_norm(x + f(x)) */
};

/* How a layer's rows look at each other. */
enum mixer {
    MIXER_CAUSAL,        /* attention over the KV cache */
    MIXER_BIDIRECTIONAL, /* attention over the whole sequence */
    MIXER_NONE,
    /* These are recurrent. */
    MIXER_DELTA_RULE,
    MIXER_STATE_SPACE, /* Mamba-2 */
    MIXER_CONVOLUTION,
};

static inline bool mixer_is_recurrent(enum mixer mixer)
{
    return mixer > MIXER_NONE;
}

struct config;
struct settings;

struct architecture {
    const char *name;           /* general.architecture */
    const char *model_types[4]; /* model_type in config.json */
    const struct naming *gguf_naming, *folder_naming;
    /* Reads what is particular to the family from config.json; NULL if nothing is. */
    void (*read_json)(struct settings *json, struct config *config);
    void (*read_gguf)(struct settings *keys, struct config *config); /* likewise */
    /* JSON objects of the values that transformers and llama.cpp assume for absent keys. */
    const char *json_defaults, *gguf_defaults;

    enum norm_kind norm;
    enum norm_place norm_place;
    enum mixer mixer, recurrent_mixer; /* the second in the layers that a configuration names */
    enum activation activation, pooler_activation;
    bool cross_attention;       /* over an encoder's result, after the mixer */
    bool adjacent_rope_in_gguf; /* the converter permuted queries and keys */
    bool learned_positions;     /* instead of RoPE */
    bool plain_feed;            /* up, activation, down: no gate */
    bool squared_activation;
    bool one_sublayer;    /* a layer has a mixer or a feed-forward block, not both */
    bool gated_attention; /* each head's queries are followed by its gate */
    bool parallel_feed;   /* the feed-forward block reads the layer's input */
    bool partial_rope;    /* transformers heeds partial_rotary_factor */
    bool split_rope;      /* each half of a head is turned as if it were a head */
    bool joined_gate_up;
    bool head_norms;          /* queries and keys are normalised for each head */
    bool optional_head_norms; /* likewise, if the file has the weights */
    bool row_norms;           /* or over all heads together */
    bool value_norms;         /* values too, without a weight; a layer may use its keys as values */
    bool sinks;               /* each head has a score for attending to nothing */
    bool latent;              /* see struct latent */
    bool scaled_layers;       /* each layer ends by multiplying the residual stream */
    bool uneven_layers;       /* its read_gguf reads the sizes that are listed for each layer */
    bool unscaled_windows;    /* sliding layers have the usual RoPE base, and no scaling */
    bool scaled_embedding;    /* by the root of the width */
    size_t window_period;     /* every n-th layer sees all positions; 0: none is exempt */
    double rope_base;         /* if config.json has none; 0 for 10000 */
    double window_base;       /* if set, sliding layers have their own unscaled RoPE */
    size_t layers_of_27b;     /* GGUF has no key for the attention scale of Gemma's largest size */
};

enum rope_kind {
    ROPE_USUAL,
    ROPE_SLIDING, /* of the sliding layers, if they have their own */
    ROPE_LONG,    /* replaces the usual one past `long_rope_after` */
    ROPE_KIND_COUNT,
};

/* Multi-head latent attention. A position's cache is one head that serves as key and as value: the
 * `turned` values of RoPE, and the `rank` of the latent. */
struct latent {
    size_t rank, query_rank; /* the second is 0 if the queries are one product */
    size_t turned, unturned; /* of a head's query and key */
    size_t value_size;
};

/* The same whichever format it came from. */
struct config {
    const struct architecture *architecture;
    size_t layers, width, feed_width, context;
    size_t heads, key_heads, head_size;          /* with fewer key heads, attention is GQA */
    size_t sliding_key_heads, sliding_head_size; /* 0 if they are as in the other layers */
    /* The last layers may read the cache of the latest earlier one that slides as they do. */
    size_t reusing_layers, reusing_feed_width;
    size_t input_width; /* of the embedding that each layer has of its own; 0 for none */
    struct latent latent;
    size_t experts, expert_width;
    float gate_limit, gate_slope; /* of experts, as in struct gating */
    size_t shared_width; /* of the feed-forward block beside a layer's experts; 0 for none */
    struct routing routing;
    size_t draft_layers; /* follow the others in the file, for multi-token prediction; not run */
    bool may_tie;        /* the embedding serves as the head if there is none */
    bool unbiased[3];    /* of the queries, keys and values: a bias in the file is not used */
    enum activation activation;
    float epsilon, attention_scale;
    float attention_cap, logit_cap; /* 0 for none */
    /* Granite's multipliers; 0 counts as 1. The residual stream is kept divided by
     * `residual_scale`, so that no sublayer's result needs scaling. */
    float embedding_scale, residual_scale, logit_scale;

    enum mixer mixers[MAX_LAYERS]; /* where they are not the architecture's */
    size_t taps;                   /* of the recurrent layers' convolution; 0 without such layers */
    struct recurrence_params recurrence;

    /* Queries grow by `query_growth` times the logarithm of the periods that have begun. */
    float query_growth;
    size_t query_period;

    size_t relative_buckets, relative_distance; /* see relative.h */

    size_t window;
    bool sliding[MAX_LAYERS];

    enum rope_style rope_style;
    bool without_rope[MAX_LAYERS];
    struct rope ropes[ROPE_KIND_COUNT];
    size_t long_rope_after;
    /* transformers goes by the length of the text, llama.cpp by the size of the context. */
    bool long_rope_by_length;
};

static inline float scale_or_one(float scale)
{
    return scale > 0 ? scale : 1;
}

static inline size_t layer_head_size(const struct config *config, size_t layer)
{
    return config->sliding[layer] && config->sliding_head_size ? config->sliding_head_size
                                                               : config->head_size;
}

static inline size_t layer_key_heads(const struct config *config, size_t layer)
{
    return config->sliding[layer] && config->sliding_key_heads ? config->sliding_key_heads
                                                               : config->key_heads;
}

static inline bool layer_reuses_cache(const struct config *config, size_t layer)
{
    return layer + config->reusing_layers >= config->layers;
}
