#include "model/whisper/source.h"

#include "base/text.h"
#include "model/whisper/bounds.h"
#include "signal/mel.h"
#include "text/tokenizer/byte_alphabet.h"

#include <sys/stat.h>

clinfer_status whisper_unspell_tokens(struct whisper_source *source, clinfer_error *error)
{
    struct bytes bytes = {0};
    bool failed = false;
    for (size_t id = 0; id < source->token_count && !failed; id++) {
        bytes.size = 0;
        byte_alphabet_decode(source->tokens[id], &bytes);
        struct text_view text = view_of_bytes(&bytes);
        text.data = arena_copy_text(&source->checkpoint.arena, text.data, text.size);
        source->tokens[id] = text;
        failed = bytes.failed || !text.data;
    }
    bytes_free(&bytes);
    return failed ? FAIL_MEMORY(error, source->checkpoint.path) : CLINFER_OK;
}

static bool is_index(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) <= INT32_MAX;
}

static clinfer_status take_lists(struct whisper_source *source, const json_t *suppressed,
                                 const json_t *alignment_heads, const char *file,
                                 clinfer_error *error)
{
    struct arena *arena = &source->checkpoint.arena;
    size_t ids = json_array_size(suppressed), heads = json_array_size(alignment_heads);
    source->suppressed = arena_allocate(arena, ids + 1, sizeof *source->suppressed);
    source->alignment_heads = arena_allocate(arena, heads + 1, sizeof *source->alignment_heads);
    if (!source->suppressed || !source->alignment_heads)
        return FAIL_MEMORY(error, file);
    source->suppressed_count = 0;
    for (size_t index = 0; index < ids; index++) {
        const json_t *id = json_array_get(suppressed, index);
        if (!json_is_integer(id))
            return FAIL(error, CLINFER_ERROR_INPUT, file, "a suppressed token is not a number");
        /* -1 stands for the usual list. */
        if (is_index(id))
            source->suppressed[source->suppressed_count++] = (int32_t)json_integer_value(id);
    }
    for (size_t index = 0; index < heads; index++) {
        const json_t *pair = json_array_get(alignment_heads, index);
        const json_t *layer = json_array_get(pair, 0), *head = json_array_get(pair, 1);
        if (!is_index(layer) || !is_index(head))
            return FAIL(error, CLINFER_ERROR_INPUT, file,
                        "an alignment head is not a pair of a layer and a head");
        source->alignment_heads[index] = (struct alignment_head){(size_t)json_integer_value(layer),
                                                                 (size_t)json_integer_value(head)};
    }
    source->alignment_head_count = heads;
    return CLINFER_OK;
}

clinfer_status whisper_read_lists(struct whisper_source *source, const char *name,
                                  const char *suppressed_key, clinfer_error *error)
{
    const char *path;
    json_t *file = NULL;
    clinfer_status status = checkpoint_read_json(&source->checkpoint, name, &file, &path, error);
    if (status == CLINFER_OK)
        status = take_lists(source, json_object_get(file, suppressed_key),
                            json_object_get(file, "alignment_heads"), path, error);
    json_decref(file);
    return status;
}

static clinfer_status check_config(const struct whisper_config *config, const char *path,
                                   clinfer_error *error)
{
    const struct {
        const char *name;
        size_t value, least, most;
    } sizes[] = {
        {"vocabulary", config->vocabulary_size, WHISPER_LEAST_VOCABULARY, WHISPER_MAX_VOCABULARY},
        {"number of mel bins", config->mel_bins, 1, MEL_MAX_BINS},
        {"width", config->width, 1, WHISPER_MAX_WIDTH},
        {"audio context", config->audio_context, WHISPER_LEAST_AUDIO_CONTEXT,
         WHISPER_MAX_AUDIO_CONTEXT},
        {"text context", config->text_context, WHISPER_LEAST_TEXT_CONTEXT,
         WHISPER_MAX_TEXT_CONTEXT},
        {"number of encoder layers", config->encoder_layers, 1, WHISPER_MAX_LAYERS},
        {"number of decoder layers", config->decoder_layers, 1, WHISPER_MAX_LAYERS},
        {"number of encoder heads", config->encoder_heads, 1, config->width},
        {"number of decoder heads", config->decoder_heads, 1, config->width},
    };
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        if (sizes[index].value < sizes[index].least || sizes[index].value > sizes[index].most)
            return FAIL(error, CLINFER_ERROR_INPUT, path, "its %s is %zu, not from %zu to %zu",
                        sizes[index].name, sizes[index].value, sizes[index].least,
                        sizes[index].most);
    }
    if (config->width % config->encoder_heads != 0 || config->width % config->decoder_heads != 0)
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "its width of %zu is not a whole number of heads", config->width);
    return CLINFER_OK;
}

static bool exists(const char *path)
{
    struct stat info;
    return path && stat(path, &info) == 0;
}

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool starts_like_ggml(const char *path)
{
    struct mapping mapping;
    if (file_map_start(path, 4, &mapping, NULL) != CLINFER_OK)
        return false;
    bool found = mapping.size >= 4 && memcmp(mapping.data, "lmgg", 4) == 0;
    file_unmap(&mapping);
    return found;
}

bool whisper_source_recognise(const char *path)
{
    if (!is_folder(path) && (starts_like_ggml(path) || text_ends(path, "model.bin")))
        return true;
    if (text_ends(path, ".gguf"))
        return false;
    struct checkpoint checkpoint;
    bool found =
        checkpoint_open(path, true, &checkpoint, NULL) == CLINFER_OK &&
        checkpoint.format == FORMAT_FOLDER &&
        (view_is(view_of_json(json_object_get(checkpoint.metadata, "model_type")), "whisper") ||
         exists(checkpoint_file(&checkpoint, "model.bin")));
    checkpoint_close(&checkpoint);
    return found;
}

static clinfer_status read_any(const char *path, struct whisper_source *source,
                               clinfer_error *error)
{
    struct checkpoint *checkpoint = &source->checkpoint;
    const char *name = text_file_name(path);
    if (is_folder(path)) {
        if (exists(checkpoint_file(checkpoint, "model.bin")) &&
            !exists(checkpoint_file(checkpoint, "model.safetensors")))
            return whisper_read_ctranslate2(source, error);
    } else if (strcmp(name, "model.bin") == 0 && exists(path) && !starts_like_ggml(path)) {
        checkpoint->path =
            name > path ? arena_copy_text(&checkpoint->arena, path, (size_t)(name - path)) : ".";
        return checkpoint->path ? whisper_read_ctranslate2(source, error)
                                : FAIL_MEMORY(error, path);
    } else if (!text_ends(name, ".safetensors") && !text_ends(name, ".json")) {
        return whisper_read_cpp(source, error);
    }
    checkpoint_close(checkpoint);
    return whisper_read_hugging_face(path, source, error);
}

clinfer_status whisper_source_open(const char *path, struct whisper_source *source,
                                   clinfer_error *error)
{
    *source = (struct whisper_source){0};
    struct checkpoint *checkpoint = &source->checkpoint;
    checkpoint->path = arena_copy_text(&checkpoint->arena, path, strlen(path));
    clinfer_status status =
        checkpoint->path ? read_any(path, source, error) : FAIL_MEMORY(error, path);
    if (status == CLINFER_OK)
        status = checkpoint_sort(checkpoint, error);
    return status == CLINFER_OK ? check_config(&source->config, path, error) : status;
}
