/* The tokenizer and chat template of a checkpoint. */
#include "base/file.h"
#include "base/text.h"
#include "format/gguf.h"
#include "format/json_file.h"
#include "format/settings.h"
#include "model/language/loaded.h"
#include "text/chat.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_TEMPLATE_BYTES (4 * MIB)

static const struct gguf_array *find_list(const struct checkpoint *checkpoint,
                                          struct settings *keys, const char *key, enum gguf_tag tag)
{
    const struct gguf_array *array = gguf_find_array(checkpoint, key);
    if (array && array->count && array->tag != tag) {
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "%s has items of the wrong type", key);
        return NULL;
    }
    return array;
}

static const void *one_for_each_token(const struct checkpoint *checkpoint, struct settings *keys,
                                      const char *key, enum gguf_tag tag, size_t count)
{
    const struct gguf_array *array = find_list(checkpoint, keys, key, tag);
    if (array && array->count != count)
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "%s has %zu items for %zu tokens", key,
                      array->count, count);
    return array ? array->items.data + array->items.position : NULL;
}

/* The caller frees the list. */
static struct text_view *read_strings(const struct checkpoint *checkpoint, struct settings *keys,
                                      const char *key, size_t *count)
{
    const struct gguf_array *array = find_list(checkpoint, keys, key, GGUF_STRING);
    if (!array || !array->count)
        return NULL;
    struct text_view *views = calloc(array->count, sizeof *views);
    if (!views) {
        SETTINGS_FAIL(keys, CLINFER_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    struct reader items = array->items;
    for (size_t i = 0; i < array->count; i++)
        views[i].data = gguf_next_string(&items, &views[i].size);
    *count = array->count;
    return views;
}

/* Some converters write -1, signed or not, for "none". */
static int32_t read_token(struct settings *keys, const char *key)
{
    json_int_t value = json_integer_value(settings_get(keys, key));
    if (!settings_get(keys, key) || value == -1 || value == UINT32_MAX)
        return NO_TOKEN;
    return (int32_t)settings_size(keys, key, 0);
}

static enum vocabulary_switch read_switch(struct settings *keys, const char *key)
{
    if (!settings_get(keys, key))
        return VOCABULARY_DEFAULT;
    return settings_flag(keys, key, false) ? VOCABULARY_ON : VOCABULARY_OFF;
}

static void read_scalars(struct settings *keys, struct vocabulary *vocabulary)
{
    vocabulary->architecture = view_of(settings_text(keys, "general.architecture", NULL));
    vocabulary->name = view_of(settings_text(keys, "general.name", NULL));
    vocabulary->model = view_of(settings_text(keys, "tokenizer.ggml.model", NULL));
    vocabulary->pre = view_of(settings_text(keys, "tokenizer.ggml.pre", NULL));
    vocabulary->bos = read_token(keys, "tokenizer.ggml.bos_token_id");
    vocabulary->eos = read_token(keys, "tokenizer.ggml.eos_token_id");
    vocabulary->eot = read_token(keys, "tokenizer.ggml.eot_token_id");
    vocabulary->eom = read_token(keys, "tokenizer.ggml.eom_token_id");
    vocabulary->unknown = read_token(keys, "tokenizer.ggml.unknown_token_id");
    vocabulary->add_bos = read_switch(keys, "tokenizer.ggml.add_bos_token");
    vocabulary->add_eos = read_switch(keys, "tokenizer.ggml.add_eos_token");
    vocabulary->add_space_prefix = read_switch(keys, "tokenizer.ggml.add_space_prefix");
}

/* One id or a list of them. */
static void add_end_tokens(struct tokenizer *tokenizer, const json_t *ids)
{
    if (json_is_integer(ids))
        tokenizer_add_end_token(tokenizer, json_integer_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (json_is_integer(json_array_get(ids, i)))
            tokenizer_add_end_token(tokenizer, json_integer_value(json_array_get(ids, i)));
    }
}

static clinfer_status load_from_gguf(const struct checkpoint *checkpoint,
                                     struct tokenizer **tokenizer, const char **chat_template,
                                     clinfer_error *error)
{
    clinfer_error problem = {0};
    struct settings keys = checkpoint_settings(checkpoint, &problem);
    struct vocabulary words = {0};
    read_scalars(&keys, &words);
    struct text_view *tokens =
        read_strings(checkpoint, &keys, "tokenizer.ggml.tokens", &words.token_count);
    struct text_view *merges =
        read_strings(checkpoint, &keys, "tokenizer.ggml.merges", &words.merge_count);
    if (!tokens)
        SETTINGS_FAIL(&keys, CLINFER_ERROR_INPUT, "it has no vocabulary (tokenizer.ggml.tokens)");
    words.tokens = tokens;
    words.merges = merges;
    words.scores =
        one_for_each_token(checkpoint, &keys, "tokenizer.ggml.scores", GGUF_F32, words.token_count);
    words.types = one_for_each_token(checkpoint, &keys, "tokenizer.ggml.token_type", GGUF_I32,
                                     words.token_count);
    *chat_template = settings_text(&keys, "tokenizer.chat_template", NULL);

    if (!latched(&problem) &&
        tokenizer_from_vocabulary(&words, checkpoint->path, tokenizer, &problem) == CLINFER_OK)
        add_end_tokens(*tokenizer, settings_get(&keys, "tokenizer.ggml.eos_token_ids"));
    free(tokens);
    free(merges);
    return latch_report(&problem, error);
}

static clinfer_status keep_template(struct checkpoint *checkpoint, struct text_view text,
                                    const char **chat_template, clinfer_error *error)
{
    text = view_slice(text, text_bom_size(text.data, text.size), text.size);
    if (text.size && !(*chat_template = arena_copy_text(&checkpoint->arena, text.data, text.size)))
        return FAIL_MEMORY(error, checkpoint->path);
    return CLINFER_OK;
}

static clinfer_status load_template(struct checkpoint *checkpoint, const json_t *tokenizer_config,
                                    const char **chat_template, clinfer_error *error)
{
    const char *path = checkpoint_file(checkpoint, "chat_template.jinja");
    if (!path)
        return FAIL_MEMORY(error, checkpoint->path);
    struct bytes file = {0};
    json_t *separate = NULL;
    struct text_view text = chat_template_in_config(tokenizer_config);
    clinfer_status status = CLINFER_OK;
    if (access(path, F_OK) == 0) {
        status = file_read(path, MAX_TEMPLATE_BYTES, &file, error);
        text = (struct text_view){file.data, file.size};
    } else if (!text.size) {
        status = checkpoint_read_json(checkpoint, "chat_template.json", &separate, NULL, error);
        text = chat_template_in_config(separate);
    }
    if (status == CLINFER_OK)
        status = keep_template(checkpoint, text, chat_template, error);
    json_decref(separate);
    bytes_free(&file);
    return status;
}

static void add_declared_tokens(struct tokenizer *tokenizer, const json_t *config)
{
    const json_t *bos = json_object_get(config, "bos_token_id");
    if (json_is_integer(bos))
        tokenizer_set_default_bos(tokenizer, json_integer_value(bos));
    add_end_tokens(tokenizer, json_object_get(config, "eos_token_id"));
}

static clinfer_status load_from_folder(struct checkpoint *checkpoint, struct tokenizer **tokenizer,
                                       const char **chat_template, clinfer_error *error)
{
    const char *path = checkpoint_file(checkpoint, "tokenizer.json");
    if (!path)
        return FAIL_MEMORY(error, checkpoint->path);
    if (access(path, F_OK) != 0) {
        error_set(error, CLINFER_ERROR_INPUT, checkpoint->path,
                  "there is no tokenizer.json in this folder");
        error_hint(error, "transformers' AutoTokenizer makes one with save_pretrained; for a .gguf "
                          "file, name the file");
        return CLINFER_ERROR_INPUT;
    }
    json_t *definition = NULL, *options = NULL, *generation = NULL;
    clinfer_status status = json_file_read(path, true, &definition, error);
    if (status == CLINFER_OK)
        status = checkpoint_read_json(checkpoint, "tokenizer_config.json", &options, NULL, error);
    if (status == CLINFER_OK)
        status =
            checkpoint_read_json(checkpoint, "generation_config.json", &generation, NULL, error);
    if (status == CLINFER_OK)
        status = tokenizer_from_json(definition, options, path, tokenizer, error);
    if (status == CLINFER_OK) {
        add_declared_tokens(*tokenizer, checkpoint->metadata);
        add_declared_tokens(*tokenizer, json_object_get(checkpoint->metadata, "text_config"));
        add_declared_tokens(*tokenizer, generation);
        status = load_template(checkpoint, options, chat_template, error);
    }
    json_decref(definition);
    json_decref(options);
    json_decref(generation);
    return status;
}

clinfer_status vocabulary_load(struct checkpoint *checkpoint, struct tokenizer **tokenizer,
                               const char **chat_template, clinfer_error *error)
{
    *chat_template = NULL;
    return checkpoint->format == FORMAT_GGUF
               ? load_from_gguf(checkpoint, tokenizer, chat_template, error)
               : load_from_folder(checkpoint, tokenizer, chat_template, error);
}
