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

/* A weight and a bias, which are cut into equal parts if there are several names for them. */
struct module {
    const char *stored, *names[3];
};

static const struct module encoder_modules[] = {
    {"conv1", {"conv1"}},
    {"conv2", {"conv2"}},
    {"layer_norm", {"layer_norm"}},
};

static const struct module layer_modules[] = {
    {"self_attention/layer_norm", {"self_attn_layer_norm"}},
    {"self_attention/linear_0", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
    {"self_attention/linear_1", {"self_attn.out_proj"}},
    {"ffn/layer_norm", {"final_layer_norm"}},
    {"ffn/linear_0", {"fc1"}},
    {"ffn/linear_1", {"fc2"}},
};

static const struct module cross_modules[] = {
    {"attention/layer_norm", {"encoder_attn_layer_norm"}},
    {"attention/linear_0", {"encoder_attn.q_proj"}},
    {"attention/linear_1", {"encoder_attn.k_proj", "encoder_attn.v_proj"}},
    {"attention/linear_2", {"encoder_attn.out_proj"}},
};

/* Latches the first failure. */
struct importer {
    struct ctranslate2 file;
    clinfer_status status;
    clinfer_error *error;
};

static struct stored_tensor load(struct importer *importer, const char *stored)
{
    struct stored_tensor tensor = {0};
    if (importer->status == CLINFER_OK)
        importer->status = ctranslate2_tensor(&importer->file, stored, &tensor, importer->error);
    return tensor;
}

static void add(struct importer *importer, struct stored_tensor tensor, const char *name)
{
    tensor.name = name;
    if (importer->status == CLINFER_OK)
        importer->status = checkpoint_add(importer->file.checkpoint, &tensor, importer->error);
}

/* Returns its first size. */
static size_t add_table(struct importer *importer, const char *stored, const char *name)
{
    struct stored_tensor tensor = load(importer, stored);
    add(importer, tensor, name);
    return tensor.shape.sizes[0];
}

static void add_parts(struct importer *importer, const char *stored_prefix, const char *prefix,
                      const struct module *module, bool is_bias)
{
    const char *suffix = is_bias ? "bias" : "weight";
    const char *stored_suffix = !strstr(module->stored, "norm") ? suffix
                                : is_bias                       ? "beta"
                                                                : "gamma";
    char stored[128];
    snprintf(stored, sizeof stored, "%s/%s/%s", stored_prefix, module->stored, stored_suffix);
    struct stored_tensor tensor = load(importer, stored);
    size_t parts = module->names[2] ? 3 : module->names[1] ? 2 : 1;
    if (importer->status == CLINFER_OK && (!tensor.shape.rank || tensor.shape.sizes[0] % parts))
        importer->status = FAIL(importer->error, CLINFER_ERROR_INPUT, importer->file.path,
                                "damaged: %s has the wrong shape", stored);
    tensor.shape.sizes[0] /= parts;
    for (size_t i = 0; i < parts && importer->status == CLINFER_OK; i++) {
        add(importer, tensor,
            arena_printf(&importer->file.checkpoint->arena, "%s.%s.%s", prefix, module->names[i],
                         suffix));
        tensor.data += type_bytes(tensor.type, shape_count(&tensor.shape));
    }
}

static void add_modules(struct importer *importer, const char *stored_prefix, const char *prefix,
                        const struct module *modules, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add_parts(importer, stored_prefix, prefix, &modules[i], false);
        add_parts(importer, stored_prefix, prefix, &modules[i], true);
    }
}

/* Returns their number. */
static size_t add_layers(struct importer *importer, const char *side, bool has_cross_attention)
{
    for (size_t layer = 0;; layer++) {
        char stored[64], prefix[64], sign[128];
        snprintf(stored, sizeof stored, "%s/layer_%zu", side, layer);
        snprintf(prefix, sizeof prefix, "model.%s.layers.%zu", side, layer);
        snprintf(sign, sizeof sign, "%s/ffn/linear_0/weight", stored);
        if (importer->status != CLINFER_OK || !ctranslate2_find(&importer->file, sign))
            return layer;
        add_modules(importer, stored, prefix, layer_modules, COUNT_OF(layer_modules));
        if (has_cross_attention)
            add_modules(importer, stored, prefix, cross_modules, COUNT_OF(cross_modules));
    }
}

static void add_weights(struct importer *importer, struct whisper_config *config)
{
    static const char embeddings[] = "decoder/embeddings/weight",
                      head[] = "decoder/projection/weight";
    const struct ctranslate2 *file = &importer->file;
    add_modules(importer, "encoder", "model.encoder", encoder_modules, COUNT_OF(encoder_modules));
    if (importer->status == CLINFER_OK) {
        const struct shape *first_convolution = &file->checkpoint->tensors[0].shape;
        config->width = first_convolution->sizes[0];
        config->mel_bins = first_convolution->sizes[1];
    }
    config->encoder_heads = ctranslate2_number(file, "encoder/num_heads");
    config->decoder_heads = ctranslate2_number(file, "decoder/num_heads");
    config->audio_context = add_table(importer, "encoder/position_encodings/encodings",
                                      "model.encoder.embed_positions.weight");
    config->text_context = add_table(importer, "decoder/position_encodings/encodings",
                                     "model.decoder.embed_positions.weight");
    config->vocabulary_size = add_table(importer, embeddings, "model.decoder.embed_tokens.weight");
    config->encoder_layers = add_layers(importer, "encoder", false);
    config->decoder_layers = add_layers(importer, "decoder", true);
    add_modules(importer, "decoder", "model.decoder",
                &(struct module){"layer_norm", {"layer_norm"}}, 1);
    if (ctranslate2_find(file, head) != ctranslate2_find(file, embeddings))
        add_table(importer, head, "proj_out.weight");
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
    struct importer importer = {.error = error};
    clinfer_status status = ctranslate2_open(&source->checkpoint, path, &importer.file, error);
    if (status != CLINFER_OK)
        return status;
    if (strcmp(importer.file.spec, "WhisperSpec") != 0)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "this CTranslate2 model is a %.100s, not Whisper", importer.file.spec);
    add_weights(&importer, &source->config);
    status = importer.status == CLINFER_OK ? read_vocabulary(source, error) : importer.status;
    return status == CLINFER_OK ? whisper_read_lists(source, "config.json", "suppress_ids", error)
                                : status;
}
