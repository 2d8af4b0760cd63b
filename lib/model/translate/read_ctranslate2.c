/* CTranslate2's TransformerSpec: model.bin, whose variables tell the architecture, one or two
 * vocabularies, and since its version 3 a config.json. */
#include "base/text.h"
#include "format/ctranslate2.h"
#include "format/json_file.h"
#include "model/translate/model.h"

#include <math.h>
#include <stdio.h>

#define DEFAULT_BEAMS 2

static const struct naming naming = {
    .layers = "layer_",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"self_attention.layer_norm"},
            [PART_JOINED_QKV] = {"self_attention.linear_0"},
            [PART_ATTENTION_OUTPUT] = {"self_attention.linear_1"},
            [PART_AFTER_ATTENTION_NORM] = {"self_attention.layer_norm"},
            [PART_CROSS_NORM] = {"attention.layer_norm"},
            [PART_CROSS_QUERY] = {"attention.linear_0"},
            [PART_JOINED_CROSS_KV] = {"attention.linear_1"},
            [PART_CROSS_OUTPUT] = {"attention.linear_2"},
            [PART_AFTER_CROSS_NORM] = {"attention.layer_norm"},
            [PART_FEED_NORM] = {"ffn.layer_norm"},
            [PART_GATE] = {"ffn.linear_0"},
            [PART_UP] = {"ffn.linear_0_noact", "ffn.linear_0"},
            [PART_DOWN] = {"ffn.linear_1"},
            [PART_AFTER_FEED_NORM] = {"ffn.layer_norm"},
            [PART_POSITIONS] = {"position_encodings"},
            [PART_RELATIVE_BIAS] = {"layer_0.self_attention.relative_attention_bias"},
            [PART_EMBEDDING_NORM] = {"layernorm_embedding"},
            [PART_OUTPUT_NORM] = {"layer_norm"},
        },
};

/* Words in the names of variables that would change the result. */
static const char *const unsupported[] = {
    "position_keys", "rotary_base",  "alibi",          "num_heads_kv",
    "multi_query",   "embeddings_1", "project_in",     "sliding_window",
    "weight_zero",   "q_norm",       "post_attention", "shared_layer_norm",
    "use_residual",  "softcapping",  "merged_encoder", "linear_0_noact/bias",
};

struct name {
    char text[128];
};

static struct name name_in(const char *half, char separator, const char *rest)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%c%s", half, separator, rest);
    return name;
}

/* 0 if there is no such tensor. */
static size_t size_of(const struct ctranslate2 *file, const char *half, const char *name,
                      size_t axis)
{
    const struct stored_tensor *tensor =
        checkpoint_find(file->checkpoint, name_in(half, '.', name).text);
    return tensor && axis < tensor->shape.rank ? tensor->shape.sizes[axis] : 0;
}

/* Old files have one for both halves. */
static double setting(const struct ctranslate2 *file, const char *half, const char *name,
                      double absent)
{
    return ctranslate2_scalar(file, name_in(half, '/', name).text,
                              ctranslate2_scalar(file, name, absent));
}

static size_t whole_setting(const struct ctranslate2 *file, const char *half, const char *name,
                            size_t absent)
{
    double value = setting(file, half, name, (double)absent);
    return value >= 0 && value <= INT32_MAX ? (size_t)value : 0;
}

static size_t count_layers(const struct ctranslate2 *file, const char *half)
{
    for (size_t layer = 0;; layer++) {
        char name[64];
        snprintf(name, sizeof name, "layer_%zu.ffn.linear_0.weight", layer);
        if (!size_of(file, half, name, 0))
            return layer;
    }
}

/* A whole number says whether to scale by the root of the width, and any other is the scale. */
static float embedding_scale(const struct ctranslate2 *file, const char *half, size_t width)
{
    struct name name = name_in(half, '/', "scale_embeddings");
    if (isnan(ctranslate2_scalar(file, name.text, NAN)))
        name = name_in(half, '/', "embeddings/multiply_by_sqrt_depth");
    double usual = sqrt((double)width), stored = ctranslate2_scalar(file, name.text, usual);
    return (float)(!ctranslate2_is_whole(file, name.text) ? stored : stored != 0 ? usual : 1);
}

static void read_half(const struct ctranslate2 *file, const char *name, double epsilon,
                      struct seq2seq_half *half)
{
    static const enum activation activations[] = {ACTIVATION_RELU, ACTIVATION_GELU_TANH,
                                                  ACTIVATION_SILU, ACTIVATION_GELU};
    struct config *config = &half->config;
    bool has_biases = size_of(file, name, "layer_0.ffn.layer_norm.bias", 0) > 0;
    half->architecture.name = "ctranslate2";
    half->architecture.norm = has_biases ? NORM_LAYER : NORM_RMS;
    half->architecture.norm_place = setting(file, name, "pre_norm", 1) != 0 ? PRE_NORM : POST_NORM;
    half->architecture.plain_feed = !size_of(file, name, "layer_0.ffn.linear_0_noact.weight", 0);
    half->embedding_norm = size_of(file, name, "layernorm_embedding.weight", 0) > 0;
    half->output_norm = size_of(file, name, "layer_norm.weight", 0) > 0;

    size_t activation = whole_setting(file, name, "activation", 0);
    size_t attended = size_of(file, name, "layer_0.self_attention.linear_1.weight", 1);
    size_t positions = size_of(file, name, "position_encodings.weight", 0);
    config->activation =
        activation < COUNT_OF(activations) ? activations[activation] : ACTIVATION_NONE;
    config->layers = count_layers(file, name);
    config->width = size_of(file, name, "layer_0.ffn.linear_0.weight", 1);
    config->feed_width = size_of(file, name, "layer_0.ffn.linear_0.weight", 0);
    config->heads = whole_setting(file, name, "num_heads", text_ends(file->spec, "Big") ? 16 : 8);
    config->head_size = config->heads ? attended / config->heads : 0;
    config->context = positions ? positions : SEQ2SEQ_MAX_POSITIONS;
    config->epsilon = (float)(epsilon > 0 ? epsilon : has_biases ? 1e-5 : 1e-6);
    config->attention_scale = (float)setting(file, name, "layer_0/self_attention/queries_scale",
                                             1 / sqrt((double)config->head_size));
    config->embedding_scale = embedding_scale(file, name, config->width);
    config->logit_scale = (float)setting(file, name, "scale_outputs", 1);
    config->relative_buckets =
        size_of(file, name, "layer_0.self_attention.relative_attention_bias.weight", 0);
    config->relative_distance =
        whole_setting(file, name, "layer_0/self_attention/relative_attention_max_distance", 0);
}

static const char *find_unsupported(const struct ctranslate2 *file,
                                    const struct translation_model *model)
{
    const struct seq2seq *network = &model->network;
    const struct seq2seq_half *decoder = &network->decoder;
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        const char *name = ctranslate2_find_set(file, unsupported[i]);
        if (name)
            return name;
    }
    if (!network->encoder.config.activation || !decoder->config.activation)
        return "activation";
    if (decoder->config.logit_scale != 1 &&
        (!decoder->output_norm || decoder->architecture.norm != NORM_RMS))
        return "decoder/scale_outputs";
    return model->starts_from_zero && network->positions == POSITIONS_RELATIVE
               ? "decoder/start_from_zero_embedding"
               : NULL;
}

static clinfer_status read_network(struct translation_model *model, const struct ctranslate2 *file,
                                   const json_t *config, clinfer_error *error)
{
    struct seq2seq *network = &model->network;
    const struct checkpoint *checkpoint = file->checkpoint;
    double epsilon = json_number_value(json_object_get(config, "layer_norm_epsilon"));
    read_half(file, "encoder", epsilon, &network->encoder);
    read_half(file, "decoder", epsilon, &network->decoder);
    network->naming = &naming;
    network->encoder.embedding = seq2seq_find(
        checkpoint, (const char *const[]){"encoder.embeddings_0", "encoder.embeddings", NULL});
    network->decoder.embedding = "decoder.embeddings";
    network->head = seq2seq_find(checkpoint, (const char *const[]){"decoder.projection", NULL});
    network->head_bias = "decoder.projection.bias";
    network->decoder.vocabulary = size_of(file, "decoder", "embeddings.weight", 0);
    network->encoder.vocabulary = network->encoder.embedding
                                      ? size_of(file, network->encoder.embedding, "weight", 0)
                                      : network->decoder.vocabulary;
    network->positions = network->decoder.config.relative_buckets ? POSITIONS_RELATIVE
                         : size_of(file, "decoder", "position_encodings.weight", 0)
                             ? POSITIONS_STORED
                             : POSITIONS_FAIRSEQ;
    network->first_position = network->positions == POSITIONS_FAIRSEQ;
    model->starts_from_zero = setting(file, "decoder", "start_from_zero_embedding", 0) != 0;
    const char *feature = find_unsupported(file, model);
    return feature ? FAIL(error, CLINFER_ERROR_UNSUPPORTED, file->path,
                          "its %s belongs to a kind of transformer that is not supported", feature)
                   : CLINFER_OK;
}

static bool take_lines(struct piece_table *table, struct text_view text, size_t *count,
                       struct arena *arena)
{
    text = view_slice(text, text_bom_size(text.data, text.size), text.size);
    bool done = true;
    for (size_t at = 0, end; done && at < text.size; at = end + 1) {
        end = view_find(text, at, view_of("\n"));
        /* A line of only that is the piece. */
        size_t returns = end > at + 1 && text.data[end - 1] == '\r';
        done = piece_table_set(table, (*count)++, view_slice(text, at, end - returns), arena);
    }
    return done;
}

static clinfer_status read_pieces(struct package *package, const char *folder, const char *side,
                                  struct piece_table *table, size_t rows, clinfer_error *error)
{
    struct arena *arena = &package->checkpoint->arena;
    struct package_file file = {0};
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < 4 && status == CLINFER_OK && !file.exists; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s_vocabulary.%s", folder, i < 2 ? "shared" : side,
                 i % 2 ? "txt" : "json");
        status = package_read(package, name, &file, error);
    }
    if (status == CLINFER_OK && !file.exists)
        return FAIL(error, CLINFER_ERROR_INPUT, package->path,
                    "there is no shared_vocabulary or %s_vocabulary beside model.bin", side);
    json_t *list = NULL;
    if (status == CLINFER_OK && text_ends(file.path, ".json"))
        status = json_file_parse(file.path, file.contents.data, file.contents.size, JSON_ARRAY,
                                 &list, error);
    if (status != CLINFER_OK)
        return status;
    size_t count = 0;
    bool done = piece_table_start(table, size_min(rows, MAX_PIECES), arena) &&
                (list || take_lines(table, file.contents, &count, arena));
    for (; done && count < json_array_size(list); count++)
        done = piece_table_set(table, count, view_of_json(json_array_get(list, count)), arena);
    json_decref(list);
    /* OpenNMT-tf leaves the unknown token out, and gives it the last row. */
    if (done && count + 1 == rows)
        done = piece_table_set(table, count++, view_of("<unk>"), arena);
    if (!done || !piece_table_finish(table, arena))
        return FAIL_MEMORY(error, file.path);
    return count == table->count ? CLINFER_OK
                                 : FAIL(error, CLINFER_ERROR_INPUT, file.path,
                                        "it has %zu tokens, but the model has %zu", count, rows);
}

static int32_t token_named(const struct piece_table *table, const json_t *config, const char *key,
                           const char *usual)
{
    const char *piece = json_string_value(json_object_get(config, key));
    return piece_table_find(table, view_of(piece ? piece : usual));
}

static clinfer_status read_tokens(struct translation_model *model, const struct ctranslate2 *file,
                                  const json_t *config, clinfer_error *error)
{
    if (json_is_true(json_object_get(config, "add_source_bos")) ||
        ctranslate2_number(file, "with_source_bos"))
        model->piece_frame[0] = token_named(&model->source, config, "bos_token", "<s>");
    if (json_is_true(json_object_get(config, "add_source_eos")) ||
        ctranslate2_number(file, "with_source_eos"))
        model->piece_frame[1] = token_named(&model->source, config, "eos_token", "</s>");
    if (json_is_null(json_object_get(config, "decoder_start_token")) ||
        ctranslate2_number(file, "user_decoder_start_tokens"))
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, file->path,
                    "it names no token that starts its decoder");
    model->start =
        token_named(&model->target, config, "decoder_start_token",
                    ctranslate2_scalar(file, "with_target_bos", 1) != 0 ? "<s>" : "</s>");
    model->rules = (struct search_rules){
        .width = DEFAULT_BEAMS,
        .end = token_named(&model->target, config, "eos_token", "</s>"),
        .length_penalty = 1,
        .counts_end = true,
        .renormalises = true,
        .min_length = 1,
        .start = NO_TOKEN,
    };
    if (model->starts_from_zero && model->start == NO_TOKEN)
        model->start = model->rules.end;
    return model->start == NO_TOKEN || model->rules.end == NO_TOKEN
               ? FAIL(error, CLINFER_ERROR_INPUT, file->path,
                      "its vocabulary lacks the token that starts or ends a translation")
               : CLINFER_OK;
}

static clinfer_status open_variables(struct package *package, const char *folder,
                                     struct ctranslate2 *file, clinfer_error *error)
{
    char name[32];
    snprintf(name, sizeof name, "%smodel.bin", folder);
    struct package_file stored;
    clinfer_status status = package_read(package, name, &stored, error);
    if (status == CLINFER_OK && !stored.exists)
        return FAIL(error, CLINFER_ERROR_INPUT, package->path, "it has no %s", name);
    if (status == CLINFER_OK)
        status = ctranslate2_read(package->checkpoint, stored.path, stored.contents.data,
                                  stored.contents.size, file, error);
    if (status != CLINFER_OK)
        return status;
    if (text_find_word("TransformerSpec TransformerBase TransformerBig", file->spec,
                       strlen(file->spec)) < 0)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, stored.path,
                    "this CTranslate2 model is a %.100s, not one that translates texts",
                    file->spec);
    return ctranslate2_add_tensors(file, error);
}

clinfer_status translation_read_ctranslate2(struct translation_model *model,
                                            struct package *package, const char *folder,
                                            clinfer_error *error)
{
    struct seq2seq *network = &model->network;
    struct ctranslate2 file;
    char name[32];
    snprintf(name, sizeof name, "%sconfig.json", folder);
    json_t *config;
    clinfer_status status = package_read_json(package, name, JSON_OBJECT, &config, NULL, error);
    if (status == CLINFER_OK)
        status = open_variables(package, folder, &file, error);
    if (status == CLINFER_OK)
        status = read_network(model, &file, config, error);
    if (status == CLINFER_OK)
        status = read_pieces(package, folder, "source", &model->source, network->encoder.vocabulary,
                             error);
    model->target = model->source;
    if (status == CLINFER_OK && network->encoder.embedding)
        status = read_pieces(package, folder, "target", &model->target, network->decoder.vocabulary,
                             error);
    if (status == CLINFER_OK)
        status = read_tokens(model, &file, config, error);
    json_decref(config);
    return status;
}
