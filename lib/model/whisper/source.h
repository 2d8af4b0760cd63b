/* A Whisper model's files, whatever their format. */
#pragma once

#include "base/view.h"
#include "format/checkpoint.h"
#include "model/layers/architecture.h"

struct whisper_config {
    size_t vocabulary_size; /* which also says where the special tokens are */
    size_t mel_bins, width;
    size_t audio_context; /* the encoder's rows: 1,500 */
    size_t text_context;  /* 448 */
    size_t encoder_layers, encoder_heads, decoder_layers, decoder_heads;
};

struct alignment_head {
    size_t layer, head;
};

/* Everything lies in the checkpoint's mappings or arena. Tensors have PyTorch's shapes. */
struct whisper_source {
    struct checkpoint checkpoint;
    const struct naming *naming; /* of what follows "encoder." or "decoder.", and of the head */
    struct whisper_config config;
    /* The bytes of the text tokens, by id. Any from <|endoftext|> on are ignored. */
    struct text_view *tokens;
    size_t token_count;
    /* Never sampled. With none, the symbols that OpenAI suppresses are looked up in `tokens`. */
    int32_t *suppressed;
    size_t suppressed_count;
    /* With none, those of the published model with these sizes, or else the later layers' heads. */
    struct alignment_head *alignment_heads;
    size_t alignment_head_count;
};

/* transformers' names. */
extern const struct naming whisper_naming;

/* Whether `path` looks like a Whisper model rather than another kind. Reads next to nothing. */
bool whisper_source_recognise(const char *path);
/* Finds out the format and calls its reader; then sorts the tensors and checks the config. Close
 * the checkpoint after a failure too. */
clinfer_status whisper_source_open(const char *path, struct whisper_source *source,
                                   clinfer_error *error);

/* The readers. `source` is zeroed but for checkpoint.path: the file, or the folder. They add
 * tensors with checkpoint_add, in any order. */
clinfer_status whisper_read_cpp(struct whisper_source *source, clinfer_error *error);
clinfer_status whisper_read_ctranslate2(struct whisper_source *source, clinfer_error *error);
/* Takes what checkpoint_open does. `source` is zeroed. */
clinfer_status whisper_read_hugging_face(const char *path, struct whisper_source *source,
                                         clinfer_error *error);

/* For the readers. Each allocates in the checkpoint's arena. */

/* Replaces each of source->tokens, spelled as in vocab.json ("Ġthe"), by the bytes it means. */
clinfer_status whisper_unspell_tokens(struct whisper_source *source, clinfer_error *error);
/* From the folder's JSON file of this name, if it has one: the ids under `suppressed_key`, and
 * alignment_heads. */
clinfer_status whisper_read_lists(struct whisper_source *source, const char *name,
                                  const char *suppressed_key, clinfer_error *error);
