/* What sets the supported families apart, and what their files call each tensor. */
#pragma once

#include "graph/op.h"

/* A part is a weight and, where the file has one, a bias. */
enum part {
    PART_ATTENTION_NORM,
    PART_QUERY,
    PART_KEY,
    PART_VALUE,
    PART_QUERY_NORM,
    PART_KEY_NORM,
    PART_ATTENTION_OUTPUT,
    PART_AFTER_ATTENTION_NORM,
    PART_FEED_NORM,
    PART_GATE,
    PART_UP,
    PART_DOWN,
    PART_AFTER_FEED_NORM,
    PART_ROUTER,
    PART_EXPERT_GATE,
    PART_EXPERT_UP,
    PART_EXPERT_DOWN,
    LAYER_PART_COUNT,

    /* In files only: loading splits them. */
    PART_JOINED_QKV = LAYER_PART_COUNT,
    PART_JOINED_GATE_UP,

    /* Outside the layers. */
    PART_EMBEDDING,
    PART_POSITIONS,
    PART_OUTPUT_NORM,
    PART_HEAD,
    PART_COUNT,
};

#define MAX_SPELLINGS 2

struct naming {
    const struct naming *base; /* supplies whatever is left out */
    const char *layers;        /* what comes before a layer's number */
    const char *experts;       /* before an expert's number, if each is a tensor of its own */
    const char *parts[PART_COUNT][MAX_SPELLINGS]; /* the first that the file has is used */
    bool norms_minus_one;                         /* norm weights are stored as w - 1 */
    bool transposed;                              /* a layer's matrices are [inputs, outputs] */
    bool grouped_qkv; /* joined as Q...QKV for each key head, not as all Q, all K, all V */
};

struct config;
struct settings;

struct architecture {
    const char *name;           /* general.architecture */
    const char *model_types[2]; /* model_type in config.json */
    const struct naming *gguf_naming, *folder_naming;
    /* Reads what is particular to the family from config.json; NULL if nothing is. */
    void (*read_json)(struct settings *json, struct config *config);
    /* JSON objects of the values that transformers and llama.cpp assume for absent keys. */
    const char *json_defaults, *gguf_defaults;

    enum norm_kind norm;
    enum activation activation;
    bool adjacent_rope_in_gguf; /* the converter permuted queries and keys */
    bool learned_positions;     /* instead of RoPE */
    bool plain_feed;            /* up, activation, down: no gate */
    bool parallel_feed;         /* the feed-forward block reads the layer's input */
    bool partial_rope;          /* transformers heeds partial_rotary_factor */
    bool joined_gate_up;
    bool head_norms;  /* queries and keys are normalised for each head */
    bool after_norms; /* each block's result is normalised before it joins the residual */
    bool scaled_embedding;
    bool experts;
    size_t window_period; /* every n-th layer sees all positions; 0: none is exempt */
    double window_base;   /* if set, sliding layers have their own unscaled RoPE */
    size_t layers_of_27b; /* GGUF has no key for the attention scale of Gemma's largest size */
};

/* NULL, with an error that names `source` and lists what is supported, for an unknown one. */
const struct architecture *architecture_from_gguf(const char *name, const char *source,
                                                  clinfer_error *error);
const struct architecture *architecture_from_model_type(const char *model_type, const char *source,
                                                        clinfer_error *error);
