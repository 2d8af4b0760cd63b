#include "format/ollama.h"

#include "base/sizes.h"
#include "base/text.h"
#include "format/gguf.h"

#define GEMMA3_SCALED_CONTEXT 131072

struct adaptation {
    struct checkpoint *checkpoint;
    struct settings keys;
    const char *architecture;
};

static const char *own_key(struct adaptation *file, const char *key)
{
    const char *name = arena_printf(&file->checkpoint->arena, "%s.%s", file->architecture, key);
    if (!name)
        LATCH_MEMORY(file->keys.error, file->keys.source);
    return name ? name : "";
}

static json_t *get(struct adaptation *file, const char *key)
{
    return json_object_get(file->keys.object, own_key(file, key));
}

static void rename_key(struct adaptation *file, const char *old, const char *new)
{
    if (get(file, old) && json_object_set(file->keys.object, own_key(file, new), get(file, old)))
        LATCH_MEMORY(file->keys.error, file->keys.source);
    json_object_del(file->keys.object, own_key(file, old));
}

/* The encoders of pictures and sounds, which llama.cpp keeps in a file of their own. */
static void drop_encoders(struct adaptation *file)
{
    const char *starts[] = {own_key(file, "vision."), own_key(file, "audio."),
                            own_key(file, "mm.")};
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(file->keys.object, next, key, value)
    {
        if (text_starts(key, starts[0]) || text_starts(key, starts[1]) ||
            text_starts(key, starts[2]))
            json_object_del(file->keys.object, key);
    }
    struct checkpoint *checkpoint = file->checkpoint;
    size_t kept = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const char *name = checkpoint->tensors[i].name;
        if (!text_starts(name, "v.") && !text_starts(name, "a.") && !text_starts(name, "mm."))
            checkpoint->tensors[kept++] = checkpoint->tensors[i];
    }
    checkpoint->tensor_count = kept;
}

/* The token that stands for a picture has no embedding. */
static void cut_vocabulary(struct checkpoint *checkpoint)
{
    static const char *const lists[] = {"tokenizer.ggml.tokens", "tokenizer.ggml.scores",
                                        "tokenizer.ggml.token_type"};
    const struct stored_tensor *embedding = checkpoint_find(checkpoint, "token_embd.weight");
    for (size_t i = 0; embedding && i < COUNT_OF(lists); i++) {
        struct gguf_array *list = (struct gguf_array *)gguf_find_array(checkpoint, lists[i]);
        if (list)
            list->count = size_min(list->count, embedding->shape.sizes[0]);
    }
}

/* Ollama's engine supplies what its converter leaves out, and overrules the first files' soft cap.
 * Only the models that take pictures, which have the long context, scale their positions. */
static void adapt_gemma3(struct adaptation *file)
{
    bool sees = get(file, "vision.block_count"), is_first = get(file, "rope.global.freq_base");
    if (!sees && !is_first && !get(file, "rope.local.freq_base"))
        return;
    if (is_first)
        json_object_del(file->keys.object, own_key(file, "final_logit_softcapping"));
    rename_key(file, "rope.global.freq_base", "rope.freq_base");
    rename_key(file, "rope.local.freq_base", "rope.freq_base_swa");
    rename_key(file, "rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor");
    rename_key(file, "rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast");
    rename_key(file, "rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow");
    settings_add_defaults(&file->keys, "{\"gemma3.attention.layer_norm_rms_epsilon\": 1e-6,"
                                       " \"gemma3.rope.freq_base\": 1e6,"
                                       " \"tokenizer.ggml.add_space_prefix\": false,"
                                       " \"tokenizer.chat_template\": \"gemma\"}");
    if (sees || json_integer_value(get(file, "context_length")) >= GEMMA3_SCALED_CONTEXT)
        settings_add_defaults(&file->keys, "{\"gemma3.rope.scaling.factor\": 8}");
    cut_vocabulary(file->checkpoint);
}

clinfer_status ollama_adapt(struct checkpoint *checkpoint, clinfer_error *error)
{
    clinfer_error latch = {0};
    struct adaptation file = {
        checkpoint, checkpoint_settings(checkpoint, &latch),
        json_string_value(json_object_get(checkpoint->metadata, "general.architecture"))};
    if (!file.architecture)
        return CLINFER_OK;
    if (strcmp(file.architecture, "gemma3") == 0)
        adapt_gemma3(&file);
    if (get(&file, "block_count"))
        drop_encoders(&file);
    return latch_report(&latch, error);
}
