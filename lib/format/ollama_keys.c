#include "format/ollama.h"

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "format/gguf.h"

#define GEMMA3_SCALED_CONTEXT 131072
#define PRE_TOKENIZER "tokenizer.ggml.pre"
#define CHAT_TEMPLATE "tokenizer.chat_template"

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

static void drop_key(struct adaptation *file, const char *key)
{
    json_object_del(file->keys.object, own_key(file, key));
}

/* `key` is whole. Takes `value` over. */
static void set(struct adaptation *file, const char *key, json_t *value)
{
    if (json_object_set_new(file->keys.object, key, value) != 0)
        LATCH_MEMORY(file->keys.error, file->keys.source);
}

static bool says(const struct adaptation *file, const char *key, const char *text)
{
    return strcmp(json_text_at(file->keys.object, key), text) == 0;
}

static void rename_key(struct adaptation *file, const char *old, const char *new)
{
    if (get(file, old))
        set(file, own_key(file, new), json_incref(get(file, old)));
    drop_key(file, old);
}

/* The converter writes zero for what a configuration leaves out. */
static void drop_if_zero(struct adaptation *file, const char *key)
{
    if (json_number_value(get(file, key)) == 0)
        drop_key(file, key);
}

/* Ollama's engine has each family's own, whatever the converter wrote. */
static void replace_default_pre(struct adaptation *file, const char *name)
{
    if (says(file, PRE_TOKENIZER, "default") || says(file, PRE_TOKENIZER, ""))
        set(file, PRE_TOKENIZER, json_string(name));
}

/* For the families whose chats Ollama renders in code, so that no layer has a template. */
static void default_template(struct adaptation *file, const char *builtin)
{
    if (!json_object_get(file->keys.object, CHAT_TEMPLATE))
        set(file, CHAT_TEMPLATE, json_string(builtin));
}

/* The encoders of pictures and sounds, which llama.cpp keeps in a file of their own. The vision
 * tower's keys get the names that they have there. */
static void move_encoders(struct adaptation *file)
{
    const char *starts[] = {own_key(file, "vision."), own_key(file, "audio."),
                            own_key(file, "mm.")};
    const char *key;
    json_t *value, *moved = json_object();
    void *next;
    json_object_foreach_safe(file->keys.object, next, key, value)
    {
        if (text_starts(key, starts[0]))
            moved = json_merge(moved,
                               json_pack("{s+:O}", "clip.vision.", key + strlen(starts[0]), value));
        if (text_starts(key, starts[0]) || text_starts(key, starts[1]) ||
            text_starts(key, starts[2]))
            json_object_del(file->keys.object, key);
    }
    if (!moved || json_object_update_new(file->keys.object, moved) != 0)
        LATCH_MEMORY(file->keys.error, file->keys.source);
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
        drop_key(file, "final_logit_softcapping");
    rename_key(file, "rope.global.freq_base", "rope.freq_base");
    rename_key(file, "rope.local.freq_base", "rope.freq_base_swa");
    rename_key(file, "rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor");
    rename_key(file, "rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast");
    rename_key(file, "rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow");
    settings_add_defaults(&file->keys, "{\"gemma3.attention.layer_norm_rms_epsilon\": 1e-6,"
                                       " \"gemma3.rope.freq_base\": 1e6,"
                                       " \"tokenizer.ggml.add_space_prefix\": false}");
    default_template(file, "gemma");
    if (sees || json_integer_value(get(file, "context_length")) >= GEMMA3_SCALED_CONTEXT)
        settings_add_defaults(&file->keys, "{\"gemma3.rope.scaling.factor\": 8}");
    cut_vocabulary(file->checkpoint);
}

/* Its tokens are joined by merges, not by scores. Only the small models have per-layer inputs. */
static void adapt_gemma4(struct adaptation *file)
{
    if (!says(file, "tokenizer.ggml.model", "llama") || !says(file, PRE_TOKENIZER, "gemma4"))
        return;
    set(file, "tokenizer.ggml.model", json_string("gemma4"));
    bool is_small = json_integer_value(get(file, "embedding_length_per_layer_input"));
    default_template(file, is_small ? "gemma4" : "gemma4-large");
}

static void adapt_gpt_oss(struct adaptation *file)
{
    if (checkpoint_find(file->checkpoint, "blk.0.ffn_gate_up_exps.weight"))
        SETTINGS_FAIL(&file->keys, CLINFER_ERROR_UNSUPPORTED,
                      "this is Ollama's first form of gpt-oss, with joined experts; "
                      "pull it again, or use another GGUF file of it");
    file->architecture = "gpt-oss";
    set(file, "general.architecture", json_string(file->architecture));
    const char *key;
    json_t *value;
    json_object_foreach(file->keys.object, key, value)
    {
        if (text_starts(key, "gptoss."))
            set(file, own_key(file, key + strlen("gptoss.")), json_incref(value));
    }
    drop_if_zero(file, "rope.scaling.original_context_length");
    settings_add_defaults(&file->keys, "{\"gpt-oss.rope.scaling.type\": \"yarn\","
                                       " \"gpt-oss.rope.scaling.original_context_length\": 4096}");
    set(file, PRE_TOKENIZER, json_string("gpt-4o"));
}

/* An mscale other than 1 stays, and is refused. */
static void adapt_mistral3(struct adaptation *file)
{
    drop_key(file, "image_token_index");
    drop_key(file, "spatial_merge_size");
    const char *scaling = own_key(file, "rope.scaling.type");
    if (says(file, scaling, "") || says(file, scaling, "default"))
        drop_key(file, "rope.scaling.type");
    if (json_number_value(get(file, "rope.scaling.mscale")) == 1)
        drop_key(file, "rope.scaling.mscale");
    drop_if_zero(file, "rope.scaling.beta_fast");
    drop_if_zero(file, "rope.scaling.beta_slow");
    rename_key(file, "rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast");
    rename_key(file, "rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow");
    rename_key(file, "rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
    rename_key(file, "rope.scaling_beta", "attention.temperature_scale");
    replace_default_pre(file, "tekken");
}

/* The keys for a head's sizes and for the latent's have changed places. */
static void adapt_glm4moelite(struct adaptation *file)
{
    double latent = json_number_value(get(file, "attention.kv_lora_rank")) +
                    json_number_value(get(file, "rope.dimension_count"));
    if (json_number_value(get(file, "attention.key_length_mla")) == latent) {
        drop_key(file, "attention.key_length_mla");
        drop_key(file, "attention.value_length_mla");
    }
    set(file, PRE_TOKENIZER, json_string("glm4"));
    default_template(file, "glm4.7");
}

/* The key has the width from before LFM2's rule shrinks it. */
static void adapt_lfm2(struct adaptation *file)
{
    const struct stored_tensor *gate = checkpoint_find(file->checkpoint, "blk.0.ffn_gate.weight");
    if (gate && checkpoint_find(file->checkpoint, "output_norm.weight"))
        set(file, own_key(file, "feed_forward_length"),
            json_integer((json_int_t)gate->shape.sizes[0]));
    replace_default_pre(file, "lfm2");
}

static void adapt_qwen35(struct adaptation *file)
{
    if (get(file, "vision.block_count") || get(file, "ssm.v_head_reordered"))
        default_template(file, "qwen3.5");
}

static void adapt_qwen3vlmoe(struct adaptation *file)
{
    const struct stored_tensor *gate =
        checkpoint_find(file->checkpoint, "blk.0.ffn_gate_exps.weight");
    if (gate && !get(file, "expert_feed_forward_length"))
        set(file, own_key(file, "expert_feed_forward_length"),
            json_integer((json_int_t)gate->shape.sizes[1]));
}

static const struct {
    const char *architecture;
    void (*adapt)(struct adaptation *file);
} families[] = {
    {"gemma3", adapt_gemma3},
    {"gemma4", adapt_gemma4},
    {"gptoss", adapt_gpt_oss},
    {"mistral3", adapt_mistral3},
    {"glm4moelite", adapt_glm4moelite},
    {"lfm2", adapt_lfm2},
    {"lfm2moe", adapt_lfm2},
    {"qwen35", adapt_qwen35},
    {"qwen35moe", adapt_qwen35},
    {"qwen3vlmoe", adapt_qwen3vlmoe},
};

clinfer_status ollama_adapt(struct checkpoint *checkpoint, clinfer_error *error)
{
    clinfer_error latch = {0};
    struct adaptation file = {
        checkpoint, checkpoint_settings(checkpoint, &latch),
        json_string_value(json_object_get(checkpoint->metadata, "general.architecture"))};
    if (!file.architecture)
        return CLINFER_OK;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (strcmp(file.architecture, families[i].architecture) == 0)
            families[i].adapt(&file);
    }
    if (get(&file, "block_count"))
        move_encoders(&file);
    return latch_report(&latch, error);
}
