#include "format/adapter.h"

#include "base/text.h"

#include <math.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define PEFT_ROOT "base_model.model."
#define MAX_PATTERNS 4096
#define MAX_MATCH_STEPS 10000

static void refuse(struct settings *settings, const char *what)
{
    SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                  "adapters with %.100s are not supported; merge this one into its model", what);
}

static void expect_lora(struct settings *settings, const char *key)
{
    const char *kind = settings_text(settings, key, "none");
    if (ascii_strcasecmp(kind, "lora") != 0)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "its %s is \"%.100s\"; only LoRA adapters are supported", key, kind);
}

static double read_gguf(struct adapter *adapter, struct settings *keys)
{
    const char *kind = settings_text(keys, "general.type", "model");
    if (strcmp(kind, "adapter") != 0)
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "not an adapter: its general.type is \"%.100s\"",
                      kind);
    expect_lora(keys, "adapter.type");
    if (settings_get(keys, "adapter.alora.invocation_tokens"))
        refuse(keys, "adapter.alora.invocation_tokens");
    adapter->architecture = settings_text(keys, "general.architecture", "unknown");
    adapter->a_suffix = "weight.lora_a";
    adapter->b_suffix = "weight.lora_b";
    adapter->rank_stabilised = settings_flag(keys, "adapter.lora.use_rslora", false);
    return settings_number(keys, "adapter.lora.alpha", 0);
}

static double read_peft(struct adapter *adapter, struct settings *json)
{
    static const char *const variants[] = {
        "use_dora",     "use_qalora",  "use_bdlora",        "alora_invocation_tokens",
        "arrow_config", "kasa_config", "layer_replication", "target_parameters"};
    expect_lora(json, "peft_type");
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        const json_t *value = settings_get(json, variants[i]);
        if (value && !json_is_false(value) && !(json_is_array(value) && !json_array_size(value)))
            refuse(json, variants[i]);
    }
    /* The others, such as PiSSA, were trained on a model with changed weights. */
    const char *start = json_string_value(settings_get(json, "init_lora_weights"));
    if (start && text_find_word("gaussian eva orthogonal", start, strlen(start)) < 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "adapters with the init_lora_weights \"%.100s\" are not supported; have PEFT "
                      "convert this one to a plain LoRA, or merge it into its model",
                      start);
    struct checkpoint *checkpoint = &adapter->checkpoint;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const char **name = &checkpoint->tensors[i].name;
        *name += text_starts(*name, PEFT_ROOT) ? strlen(PEFT_ROOT) : 0;
    }
    if (!latched(json->error))
        checkpoint_sort(checkpoint, json->error);
    adapter->a_suffix = "lora_A.weight";
    adapter->b_suffix = "lora_B.weight";
    adapter->rank_stabilised = settings_flag(json, "use_rslora", false);
    return settings_number(json, "lora_alpha", 8);
}

/* Gives its alpha to the matrices that have none yet, and whose names end in a match of `key`. */
static void apply_pattern(struct adapter *adapter, struct settings *patterns, const char *key)
{
    struct checkpoint *checkpoint = &adapter->checkpoint;
    float alpha = (float)settings_number(patterns, key, 0);
    const char *whole = arena_printf(&checkpoint->arena, "(?:^|\\.)(?:%s)\\.lora_A\\.weight$", key);
    pcre2_code *pattern = whole ? pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED, 0,
                                                &(int){0}, &(PCRE2_SIZE){0}, NULL)
                                : NULL;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    bool valid = pattern && match && limits && pcre2_set_match_limit(limits, MAX_MATCH_STEPS) == 0;
    for (size_t i = 0; valid && i < checkpoint->tensor_count; i++) {
        int result = pcre2_match(pattern, (PCRE2_SPTR)checkpoint->tensors[i].name,
                                 PCRE2_ZERO_TERMINATED, 0, 0, match, limits);
        valid = result >= PCRE2_ERROR_NOMATCH;
        if (result >= 0 && isnan(adapter->alphas[i]))
            adapter->alphas[i] = alpha;
    }
    if (!valid)
        SETTINGS_FAIL(patterns, CLINFER_ERROR_INPUT,
                      "\"%.100s\" in alpha_pattern is no pattern, or takes too long to match", key);
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
}

static void set_alphas(struct adapter *adapter, struct settings *settings, float usual)
{
    struct checkpoint *checkpoint = &adapter->checkpoint;
    struct settings patterns = settings_section(settings, "alpha_pattern");
    if (json_object_size(patterns.object) > MAX_PATTERNS)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED, "alpha_pattern may have %d entries",
                      MAX_PATTERNS);
    adapter->alphas = arena_allocate(&checkpoint->arena, checkpoint->tensor_count, sizeof(float));
    if (!adapter->alphas) {
        LATCH_MEMORY(settings->error, checkpoint->path);
        return;
    }
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        adapter->alphas[i] = NAN;
    for (void *at = json_object_iter(patterns.object); at && !latched(settings->error);
         at = json_object_iter_next(patterns.object, at))
        apply_pattern(adapter, &patterns, json_object_iter_key(at));
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        adapter->alphas[i] = isnan(adapter->alphas[i]) ? usual : adapter->alphas[i];
}

clinfer_status adapter_open(const char *path, struct adapter *adapter, clinfer_error *error)
{
    *adapter = (struct adapter){0};
    struct checkpoint *checkpoint = &adapter->checkpoint;
    clinfer_status status = checkpoint_open_adapter(path, checkpoint, error);
    if (status != CLINFER_OK)
        return status;
    clinfer_error problem = {0};
    struct settings settings = checkpoint_settings(checkpoint, &problem);
    double alpha = checkpoint->format == FORMAT_GGUF ? read_gguf(adapter, &settings)
                                                     : read_peft(adapter, &settings);
    if (checkpoint->tensor_count == 0)
        LATCH(&problem, CLINFER_ERROR_INPUT, checkpoint->path, "the adapter holds no weights");
    set_alphas(adapter, &settings, (float)alpha);
    return latch_report(&problem, error);
}

float adapter_scale(const struct adapter *adapter, const struct stored_tensor *a, size_t rank)
{
    float alpha = adapter->alphas[a - adapter->checkpoint.tensors];
    if (alpha == 0 && adapter->checkpoint.format == FORMAT_GGUF)
        return 1;
    return alpha / (adapter->rank_stabilised ? sqrtf((float)rank) : (float)rank);
}
