/* A folder as transformers saves it. */
#include "model/whisper/source.h"

#include "format/settings.h"

const struct naming whisper_naming = {
    .layers = "layers.",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"self_attn_layer_norm"},
            [PART_QUERY] = {"self_attn.q_proj"},
            [PART_KEY] = {"self_attn.k_proj"},
            [PART_VALUE] = {"self_attn.v_proj"},
            [PART_ATTENTION_OUTPUT] = {"self_attn.out_proj"},
            [PART_CROSS_NORM] = {"encoder_attn_layer_norm"},
            [PART_CROSS_QUERY] = {"encoder_attn.q_proj"},
            [PART_CROSS_KEY] = {"encoder_attn.k_proj"},
            [PART_CROSS_VALUE] = {"encoder_attn.v_proj"},
            [PART_CROSS_OUTPUT] = {"encoder_attn.out_proj"},
            [PART_FEED_NORM] = {"final_layer_norm"},
            [PART_UP] = {"fc1"},
            [PART_DOWN] = {"fc2"},
            [PART_STEM] = {"conv1"},
            [PART_SECOND_STEM] = {"conv2"},
            [PART_EMBEDDING] = {"embed_tokens"},
            [PART_POSITIONS] = {"embed_positions"},
            [PART_OUTPUT_NORM] = {"layer_norm"},
            [PART_HEAD] = {"proj_out"},
        },
};

static clinfer_status read_config(struct whisper_source *source, clinfer_error *error)
{
    clinfer_error problem = {0};
    struct settings settings = checkpoint_settings(&source->checkpoint, &problem);
    const char *type = settings_text(&settings, "model_type", "");
    if (strcmp(type, "whisper") != 0)
        SETTINGS_FAIL(&settings, CLINFER_ERROR_INPUT,
                      "this is not a Whisper model: its model_type is \"%.80s\"", type);
    const char *activation = settings_text(&settings, "activation_function", "gelu");
    if (strcmp(activation, "gelu") != 0)
        SETTINGS_FAIL(&settings, CLINFER_ERROR_UNSUPPORTED,
                      "the activation \"%.80s\" is not supported; Whisper's is gelu", activation);
    /* transformers leaves out what equals its defaults. */
    struct whisper_config *config = &source->config;
    config->vocabulary_size = settings_count(&settings, "vocab_size", 51865);
    config->mel_bins = settings_count(&settings, "num_mel_bins", 80);
    config->width = settings_count(&settings, "d_model", 384);
    config->audio_context = settings_count(&settings, "max_source_positions", 1500);
    config->text_context = settings_count(&settings, "max_target_positions", 448);
    config->encoder_layers = settings_count(&settings, "encoder_layers", 4);
    config->encoder_heads = settings_count(&settings, "encoder_attention_heads", 6);
    config->decoder_layers = settings_count(&settings, "decoder_layers", 4);
    config->decoder_heads = settings_count(&settings, "decoder_attention_heads", 6);
    return latch_report(&problem, error);
}

static clinfer_status take_tokens(struct whisper_source *source, json_t *ids, const char *path,
                                  clinfer_error *error)
{
    source->token_count = json_object_size(ids);
    source->tokens =
        arena_allocate(&source->checkpoint.arena, source->token_count + 1, sizeof *source->tokens);
    if (!source->tokens)
        return FAIL_MEMORY(error, path);
    const char *spelling;
    json_t *id;
    json_object_foreach(ids, spelling, id)
    {
        if (!json_is_integer(id) || json_integer_value(id) < 0)
            return FAIL(error, CLINFER_ERROR_INPUT, path, "the token \"%.80s\" has no id",
                        spelling);
        if ((uint64_t)json_integer_value(id) < source->token_count)
            source->tokens[json_integer_value(id)] = view_of(spelling);
    }
    return whisper_unspell_tokens(source, error);
}

/* vocab.json is a third of the size of tokenizer.json, but newer folders lack it. */
static clinfer_status read_tokens(struct whisper_source *source, clinfer_error *error)
{
    const char *path;
    json_t *file = NULL;
    clinfer_status status =
        checkpoint_read_json(&source->checkpoint, "vocab.json", &file, &path, error);
    json_t *ids = file;
    if (status == CLINFER_OK && !file) {
        status = checkpoint_read_json(&source->checkpoint, "tokenizer.json", &file, &path, error);
        ids = json_object_get(json_object_get(file, "model"), "vocab");
    }
    if (status == CLINFER_OK && !file) {
        status = FAIL(error, CLINFER_ERROR_INPUT, source->checkpoint.path,
                      "there is no vocab.json or tokenizer.json in this folder");
        error_hint(error, "copy one from the model that this one was trained from");
    }
    if (status == CLINFER_OK)
        status = take_tokens(source, ids, path, error);
    json_decref(file);
    return status;
}

clinfer_status whisper_read_hugging_face(const char *path, struct whisper_source *source,
                                         clinfer_error *error)
{
    source->naming = &whisper_naming;
    clinfer_status status = checkpoint_open(path, false, &source->checkpoint, error);
    if (status == CLINFER_OK)
        status = read_config(source, error);
    if (status == CLINFER_OK)
        status = read_tokens(source, error);
    if (status != CLINFER_OK)
        return status;
    return whisper_read_lists(source, "generation_config.json", "suppress_tokens", error);
}
