/* The folders of faster-whisper: model.bin, a vocabulary and config.json. The sizes are those of
 * the variables, and an attention's products are joined into one or two matrices. */
#include "base/json_parse.h"
#include "base/text.h"
#include "format/ctranslate2.h"
#include "format/file_kind.h"
#include "model/whisper/source.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MAX_TOKENS = 1 << 20
};

static const struct naming naming = {
    .layers = "layer_",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"self_attention.layer_norm"},
            [PART_JOINED_QKV] = {"self_attention.linear_0"},
            [PART_ATTENTION_OUTPUT] = {"self_attention.linear_1"},
            [PART_CROSS_NORM] = {"attention.layer_norm"},
            [PART_CROSS_QUERY] = {"attention.linear_0"},
            [PART_JOINED_CROSS_KV] = {"attention.linear_1"},
            [PART_CROSS_OUTPUT] = {"attention.linear_2"},
            [PART_FEED_NORM] = {"ffn.layer_norm"},
            [PART_UP] = {"ffn.linear_0"},
            [PART_DOWN] = {"ffn.linear_1"},
            [PART_STEM] = {"conv1"},
            [PART_SECOND_STEM] = {"conv2"},
            [PART_EMBEDDING] = {"embeddings"},
            [PART_POSITIONS] = {"position_encodings"},
            [PART_OUTPUT_NORM] = {"layer_norm"},
            [PART_HEAD] = {"decoder.projection"},
        },
};

static size_t count_layers(const struct checkpoint *checkpoint, const char *half)
{
    for (size_t layer = 0;; layer++) {
        char name[64];
        snprintf(name, sizeof name, "%s.layer_%zu.ffn.linear_0.weight", half, layer);
        if (!checkpoint_find(checkpoint, name))
            return layer;
    }
}

static clinfer_status read_sizes(const struct ctranslate2 *file, struct whisper_config *config,
                                 clinfer_error *error)
{
    const struct {
        const char *tensor;
        size_t axis, *size;
    } sizes[] = {
        {"encoder.conv1.weight", 0, &config->width},
        {"encoder.conv1.weight", 1, &config->mel_bins},
        {"encoder.position_encodings.weight", 0, &config->audio_context},
        {"decoder.position_encodings.weight", 0, &config->text_context},
        {"decoder.embeddings.weight", 0, &config->vocabulary_size},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct stored_tensor *tensor = checkpoint_find(file->checkpoint, sizes[i].tensor);
        if (!tensor)
            return FAIL(error, CLINFER_ERROR_INPUT, file->path, "damaged: it has no %s",
                        sizes[i].tensor);
        *sizes[i].size = tensor->shape.sizes[sizes[i].axis];
    }
    config->encoder_heads = ctranslate2_number(file, "encoder/num_heads");
    config->decoder_heads = ctranslate2_number(file, "decoder/num_heads");
    config->encoder_layers = count_layers(file->checkpoint, "encoder");
    config->decoder_layers = count_layers(file->checkpoint, "decoder");
    return CLINFER_OK;
}

static clinfer_status allocate_tokens(struct whisper_source *source, size_t count, const char *path,
                                      clinfer_error *error)
{
    if (count == 0 || count > MAX_TOKENS)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "not a list of tokens");
    source->tokens = arena_allocate(&source->checkpoint.arena, count, sizeof *source->tokens);
    if (!source->tokens)
        return FAIL_MEMORY(error, path);
    source->token_count = count;
    return CLINFER_OK;
}

static clinfer_status read_json_tokens(struct whisper_source *source, struct text_view text,
                                       const char *path, clinfer_error *error)
{
    json_error_t problem;
    json_t *list = json_parse(text.data, text.size, 0, &problem);
    if (json_ran_out(list, &problem))
        return FAIL_MEMORY(error, path);
    clinfer_status status = allocate_tokens(source, json_array_size(list), path, error);
    for (size_t i = 0; status == CLINFER_OK && i < source->token_count; i++)
        source->tokens[i] = view_of_json(json_array_get(list, i));
    if (status == CLINFER_OK)
        status = whisper_unspell_tokens(source, error);
    json_decref(list);
    return status;
}

static clinfer_status read_token_lines(struct whisper_source *source, struct text_view text,
                                       const char *path, clinfer_error *error)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size; at = view_find(text, at, view_of("\n")) + 1)
        count++;
    clinfer_status status = allocate_tokens(source, count, path, error);
    if (status != CLINFER_OK)
        return status;
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t end = view_find(text, at, view_of("\n"));
        source->tokens[i] = view_slice(text, at, end - (end > at && text.data[end - 1] == '\r'));
        at = end + 1;
    }
    return whisper_unspell_tokens(source, error);
}

static clinfer_status read_vocabulary(struct whisper_source *source, clinfer_error *error)
{
    struct checkpoint *checkpoint = &source->checkpoint;
    const char *json = checkpoint_file(checkpoint, "vocabulary.json");
    const char *lines = checkpoint_file(checkpoint, "vocabulary.txt");
    if (!json || !lines)
        return FAIL_MEMORY(error, checkpoint->path);
    const char *path = access(json, F_OK) == 0 ? json : lines;
    if (access(path, F_OK) != 0)
        return FAIL(error, CLINFER_ERROR_INPUT, checkpoint->path,
                    "there is no vocabulary.json or vocabulary.txt beside model.bin");
    struct mapping mapping;
    clinfer_status status = checkpoint_map(checkpoint, path, &mapping, error);
    if (status != CLINFER_OK)
        return status;
    if (file_kind_explain(path, mapping.data, mapping.size, "a vocabulary", error))
        return CLINFER_ERROR_INPUT;
    struct text_view text = {(const char *)mapping.data, mapping.size};
    text = view_slice(text, text_bom_size(text.data, text.size), text.size);
    return (path == json ? read_json_tokens : read_token_lines)(source, text, path, error);
}

clinfer_status whisper_read_ctranslate2(struct whisper_source *source, clinfer_error *error)
{
    const char *path = checkpoint_file(&source->checkpoint, "model.bin");
    if (!path)
        return FAIL_MEMORY(error, source->checkpoint.path);
    struct ctranslate2 file;
    source->naming = &naming;
    clinfer_status status = ctranslate2_open(&source->checkpoint, path, &file, error);
    if (status != CLINFER_OK)
        return status;
    if (strcmp(file.spec, "WhisperSpec") != 0)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "this CTranslate2 model is a %.100s, not Whisper", file.spec);
    status = ctranslate2_add_tensors(&file, error);
    if (status == CLINFER_OK)
        status = read_sizes(&file, &source->config, error);
    if (status == CLINFER_OK)
        status = read_vocabulary(source, error);
    return status == CLINFER_OK ? whisper_read_lists(source, "config.json", "suppress_ids", error)
                                : status;
}
