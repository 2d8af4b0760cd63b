/* Models on the Hugging Face hub. */
#pragma once

#include <stdbool.h>

#define HUB_PREFIX "hf:"

/* What a command can run. It decides which of a repository's files are taken. */
enum model_kind {
    MODEL_LANGUAGE,
    MODEL_WHISPER,
    MODEL_VOICE,
    MODEL_ENCODER, /* for embeddings or labels, of text or images */
    MODEL_NETWORK, /* an ONNX file */
    MODEL_ANY,
};

static inline bool kind_admits(enum model_kind wanted, enum model_kind kind)
{
    return wanted == kind || wanted == MODEL_ANY;
}

/* `name` is a short name or [hf:]OWNER/REPO[@REVISION][/FILE|:QUANT], or an address; `file`, unless
 * NULL, replaces its last part. Sets `*path`, which the caller frees, to a complete file or folder.
 * The network is used only for what is not here yet. */
int hub_fetch(const char *name, const char *file, enum model_kind kind, bool vocabulary_only,
              char **path);
