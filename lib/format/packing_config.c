/* What a folder says of how it was quantised. */
#include "format/packing.h"

#include "base/text.h"

#define WAY_OUT "use the plain model or a GGUF file"

/* An absent key is the first of `known`, a list separated by spaces. Returns the place in it. */
static int expect_word(struct settings *settings, const char *key, const char *known)
{
    const char *word = settings_text(settings, key, NULL);
    int place = word ? text_find_word(known, word, strlen(word)) : 0;
    if (place < 0)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "weights quantised with the %s \"%.100s\" are not supported; these are: %s",
                      key, word, known);
    return place;
}

static void expect_none(struct settings *settings, const char *key)
{
    const json_t *value = settings_get(settings, key);
    if (value && !json_is_false(value) && !(json_is_object(value) && !json_object_size(value)))
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "weights quantised with %s are not supported; " WAY_OUT, key);
}

static void expect_bits(struct settings *settings, const char *key, bool only_four)
{
    size_t bits = settings_count(settings, key, 4);
    if (bits != 4 && (only_four || (bits != 2 && bits != 3 && bits != 8)))
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "weights quantised to %zu bits are not supported, only to %s", bits,
                      only_four ? "4 in AWQ" : "2, 3, 4 or 8");
}

/* -1 is a group for each row. */
static size_t read_group_size(struct settings *settings)
{
    json_int_t size = json_integer_value(settings_get(settings, "group_size"));
    return size > 0 && size <= INT32_MAX ? (size_t)size : 0;
}

struct packing packing_read_gptq(struct settings *quantisation)
{
    const char *key =
        settings_get(quantisation, "checkpoint_format") ? "checkpoint_format" : "format";
    bool first_version = expect_word(quantisation, key, "gptq gptq_v2") == 0;
    expect_word(quantisation, "quant_method", "gptq");
    expect_word(quantisation, "pack_dtype", "int32");
    expect_none(quantisation, "is_marlin_format");
    expect_none(quantisation, "rotation");
    expect_bits(quantisation, "bits", false);
    return (struct packing){PACKING_GPTQ, first_version, read_group_size(quantisation)};
}

static struct packing read_awq(struct settings *quantisation)
{
    expect_word(quantisation, settings_get(quantisation, "version") ? "version" : "format", "gemm");
    if (strcmp(settings_text(quantisation, "backend", ""), "llm-awq") == 0)
        expect_word(quantisation, "backend", "autoawq");
    expect_bits(quantisation, "bits", true);
    return (struct packing){.method = PACKING_AWQ, .group_size = read_group_size(quantisation)};
}

static struct packing read_compressed_tensors(struct settings *quantisation)
{
    struct packing packing = {.method = PACKING_COMPRESSED_TENSORS};
    if (strcmp(settings_text(quantisation, "format", ""), "mixed-precision") != 0)
        expect_word(quantisation, "format", "pack-quantized");
    expect_none(quantisation, "kv_cache_scheme");
    expect_none(quantisation, "transform_config");
    struct settings sparsity = settings_section(quantisation, "sparsity_config");
    expect_word(&sparsity, "format", "dense");
    json_t *groups = settings_section(quantisation, "config_groups").object;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        struct settings group = settings_within(quantisation, json_object_iter_value(at));
        expect_word(&group, "format", "pack-quantized");
        expect_none(&group, "input_activations");
        expect_none(&group, "output_activations");
        struct settings weights = settings_section(&group, "weights");
        expect_word(&weights, "type", "int");
        expect_word(&weights, "strategy", "group channel");
        expect_bits(&weights, "num_bits", false);
        packing.group_size = size_max(packing.group_size, read_group_size(&weights));
    }
    return packing;
}

struct packing packing_read(struct settings *config)
{
    struct settings quantisation = settings_section(config, "quantization_config");
    const char *method = settings_text(&quantisation, "quant_method", "another program");
    /* gpt-oss's MXFP4 experts are known by their names, and loaded with the model. */
    if (!quantisation.object || strcmp(method, "mxfp4") == 0)
        return (struct packing){0};
    if (ascii_strcasecmp(method, "gptq") == 0)
        return packing_read_gptq(&quantisation);
    if (ascii_strcasecmp(method, "awq") == 0)
        return read_awq(&quantisation);
    if (strcmp(method, "compressed-tensors") == 0)
        return read_compressed_tensors(&quantisation);
    SETTINGS_FAIL(config, CLINFER_ERROR_UNSUPPORTED,
                  "weights quantised by %.100s (quantization_config) are not supported, only by "
                  "gptq, awq or compressed-tensors; " WAY_OUT,
                  method);
    return (struct packing){0};
}
