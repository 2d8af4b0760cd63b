/* Loading a language model, and turning text and conversations into its tokens. A model does not
 * change once loaded, so threads and decoders may share it. */
#ifndef CLINFER_MODEL_H
#define CLINFER_MODEL_H

#include <clinfer/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_model clinfer_model;

/* A LoRA adapter: a GGUF file of llama.cpp's, or a PEFT folder. */
typedef struct clinfer_adapter {
    const char *path;
    float scale; /* 1 applies it as it was trained, and 0 not at all */
} clinfer_adapter;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_model_options {
    size_t size;          /* sizeof(clinfer_model_options) */
    const char *quantize; /* "q8_0" or "q4_0", for a safetensors model; NULL keeps its weights */
    bool vocabulary_only; /* enough to tokenize, but not to run */
    clinfer_log_fn log;   /* called only while loading */
    void *log_user;
    const clinfer_adapter *adapters; /* their changes add up; read only while loading */
    size_t adapter_count;
    /* Load the vision tower too (picture.h), if the model's files have one, or an "mmproj" file
     * lies beside them. Without one the model still loads. */
    bool pictures;
    const char *projector; /* that file, which implies `pictures` and must fit; or NULL */
    size_t picture_tokens; /* the most for a picture, up to 4096; 0: the family's default */
} clinfer_model_options;

/* As the members of clinfer_generation_options that have these names. The library allocates it, and
 * may add members at its end. */
typedef struct clinfer_sampling {
    float temperature, top_p, min_p, repeat_penalty;
    size_t top_k, repeat_last_n;
} clinfer_sampling;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_model_info {
    const char *name, *architecture;
    int32_t first_token; /* the BOS token if texts start with one; else -1 */
    bool has_chat_template;
    /* 0 when only the vocabulary was loaded. */
    size_t vocabulary_size; /* logits for each token */
    size_t trained_context, layer_count, parameter_count, weight_bytes;
    /* What the model's files recommend, with general defaults for the rest. */
    const clinfer_sampling *sampling;
    const char *chat_template; /* its source, or NULL */
    bool takes_pictures;
} clinfer_model_info;

/* `path` is a GGUF file (any part of a split one) or a Hugging Face folder. No device is opened. */
CLINFER_API clinfer_status clinfer_model_load(const char *path,
                                              const clinfer_model_options *options,
                                              clinfer_model **model, clinfer_error *error);
/* Lives as long as the model. */
CLINFER_API const clinfer_model_info *clinfer_model_get_info(const clinfer_model *model);
/* Free its decoders first. */
CLINFER_API void clinfer_model_free(clinfer_model *model);

/* Zeroed means empty. Functions that fill it first free what it held. */
typedef struct clinfer_tokens {
    int32_t *ids;
    size_t count;
} clinfer_tokens;

CLINFER_API void clinfer_tokens_free(clinfer_tokens *tokens);

enum {
    CLINFER_TOKENIZE_NO_BOS = 1 << 0,        /* leave out the BOS and EOS that the model asks for */
    CLINFER_TOKENIZE_PARSE_SPECIAL = 1 << 1, /* <|im_end|>, <think> and such become those tokens */
};

/* `text` is any `size` bytes. */
CLINFER_API clinfer_status clinfer_model_tokenize(const clinfer_model *model, const char *text,
                                                  size_t size, unsigned flags,
                                                  clinfer_tokens *tokens, clinfer_error *error);

/* A token's bytes, which are not terminated, may be a part of a character, and live as long as the
 * model. A control token gives its spelling, and an id that is no token's gives none. */
CLINFER_API const char *clinfer_model_spell(const clinfer_model *model, int32_t token,
                                            size_t *size);

typedef struct clinfer_message {
    const char *role; /* "system", "user" or "assistant" */
    const char *content;
} clinfer_message;

/* Zero it and set `size`. */
typedef struct clinfer_chat {
    size_t size; /* sizeof(clinfer_chat) */
    const clinfer_message *messages;
    size_t message_count;
    /* Jinja, or a built-in name such as "chatml". NULL: the model's, or ChatML if it has none. */
    const char *chat_template;
    const char *variables; /* a JSON object for the template: {"enable_thinking": false}; or NULL */
    size_t max_memory;     /* bytes that rendering the template may take; 0: 512 MiB */
    /* Instead of `messages`: a JSON array of them as in OpenAI's chat API, where the assistant's
     * may have "tool_calls" and "reasoning_content", and results have the role "tool". */
    const char *conversation;
    const char *tools; /* a JSON array of {"type": "function", "function": {...}}; or NULL */
    /* "none" turns reasoning off and "default" on; "low", "high" and such also reach the templates
     * that know them. NULL leaves it to the template. `variables` prevail. */
    const char *reasoning_effort;
    bool continue_last; /* a last message of the assistant's is continued instead of answered */
    bool one_call;      /* a reply keeps only its first tool call */
    /* Under clinfer_turn_constrain: the reply is calls, of this tool or, for "", of any; or NULL.
     */
    const char *required_tool;
} clinfer_chat;

/* The prompt for the assistant's next turn. Spellings of special tokens in a message stay text, and
 * so do tags such as <think>, except in the assistant's own messages. To read the reply too,
 * see chat.h. */
CLINFER_API clinfer_status clinfer_model_tokenize_chat(const clinfer_model *model,
                                                       const clinfer_chat *chat,
                                                       clinfer_tokens *tokens,
                                                       clinfer_error *error);

#ifdef __cplusplus
}
#endif

#endif
