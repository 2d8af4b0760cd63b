/* What transformers calls the tensors and the sizes of each family. */
#include "base/text.h"
#include "model/layers/activations.h"
#include "model/translate/network.h"

#include <math.h>

/* A norm has one name, whether it comes before its sublayer or after. */
const struct naming bart_naming = {
    .layers = "layers.",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"self_attn_layer_norm"},
            [PART_QUERY] = {"self_attn.q_proj"},
            [PART_KEY] = {"self_attn.k_proj"},
            [PART_VALUE] = {"self_attn.v_proj"},
            [PART_ATTENTION_OUTPUT] = {"self_attn.out_proj"},
            [PART_AFTER_ATTENTION_NORM] = {"self_attn_layer_norm"},
            [PART_CROSS_NORM] = {"encoder_attn_layer_norm"},
            [PART_CROSS_QUERY] = {"encoder_attn.q_proj"},
            [PART_CROSS_KEY] = {"encoder_attn.k_proj"},
            [PART_CROSS_VALUE] = {"encoder_attn.v_proj"},
            [PART_CROSS_OUTPUT] = {"encoder_attn.out_proj"},
            [PART_AFTER_CROSS_NORM] = {"encoder_attn_layer_norm"},
            [PART_FEED_NORM] = {"final_layer_norm"},
            [PART_UP] = {"fc1"},
            [PART_DOWN] = {"fc2"},
            [PART_AFTER_FEED_NORM] = {"final_layer_norm"},
            [PART_POSITIONS] = {"embed_positions"},
            [PART_EMBEDDING_NORM] = {"layernorm_embedding"},
            [PART_OUTPUT_NORM] = {"layer_norm"},
        },
};

/* The feed-forward block is a decoder's third sublayer, and an encoder's second. */
#define T5_FEED(name)                                                                              \
    {                                                                                              \
        "layer.2." name, "layer.1." name                                                           \
    }

static const struct naming t5_naming = {
    .layers = "block.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"layer.0.layer_norm"},
            [PART_QUERY] = {"layer.0.SelfAttention.q"},
            [PART_KEY] = {"layer.0.SelfAttention.k"},
            [PART_VALUE] = {"layer.0.SelfAttention.v"},
            [PART_ATTENTION_OUTPUT] = {"layer.0.SelfAttention.o"},
            [PART_CROSS_NORM] = {"layer.1.layer_norm"},
            [PART_CROSS_QUERY] = {"layer.1.EncDecAttention.q"},
            [PART_CROSS_KEY] = {"layer.1.EncDecAttention.k"},
            [PART_CROSS_VALUE] = {"layer.1.EncDecAttention.v"},
            [PART_CROSS_OUTPUT] = {"layer.1.EncDecAttention.o"},
            [PART_FEED_NORM] = T5_FEED("layer_norm"),
            [PART_UP] = T5_FEED("DenseReluDense.wi"),
            [PART_DOWN] = T5_FEED("DenseReluDense.wo"),
            [PART_RELATIVE_BIAS] = {"block.0.layer.0.SelfAttention.relative_attention_bias"},
            [PART_OUTPUT_NORM] = {"final_layer_norm"},
        },
};

static const struct naming gated_t5_naming = {
    .base = &t5_naming,
    .layers = "block.",
    .parts =
        {[PART_GATE] = T5_FEED("DenseReluDense.wi_0"), [PART_UP] = T5_FEED("DenseReluDense.wi_1")},
};

static enum activation read_activation(struct settings *json, const char *name)
{
    enum activation activation = activation_named(name);
    if (activation == ACTIVATION_NONE)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED, "the activation %.40s is not supported",
                      name);
    return activation;
}

static void read_t5_half(struct settings *json, const char *type, struct seq2seq_half *half)
{
    struct config *config = &half->config;
    bool is_first = strcmp(type, "t5") == 0;
    const char *feed = settings_text(json, "feed_forward_proj", is_first ? "relu" : "gated-gelu");
    half->architecture.norm = NORM_RMS;
    half->architecture.plain_feed = !text_starts(feed, "gated-");
    half->output_norm = true;
    config->activation =
        strcmp(feed, "gated-gelu") == 0
            ? ACTIVATION_GELU_TANH
            : read_activation(json, half->architecture.plain_feed ? feed : feed + strlen("gated-"));
    config->layers = settings_count(json, "num_layers", 0);
    config->heads = settings_count(json, "num_heads", 0);
    config->head_size = settings_count(json, "d_kv", 0);
    config->feed_width = settings_count(json, "d_ff", 0);
    config->context = SEQ2SEQ_MAX_POSITIONS;
    config->epsilon = (float)settings_number(json, "layer_norm_epsilon", 1e-6);
    config->attention_scale = 1;
    config->relative_buckets = settings_count(json, "relative_attention_num_buckets", 32);
    config->relative_distance = settings_count(json, "relative_attention_max_distance", 128);
    if (!half->architecture.cross_attention)
        return;
    config->layers = settings_count(json, "num_decoder_layers", config->layers);
    if (is_first && settings_flag(json, "scale_decoder_outputs",
                                  settings_flag(json, "tie_word_embeddings", true)))
        config->logit_scale = 1 / sqrtf((float)config->width);
}

static void read_bart_half(struct settings *json, const char *type, struct seq2seq_half *half)
{
    struct config *config = &half->config;
    bool decodes = half->architecture.cross_attention, is_m2m = strcmp(type, "m2m_100") == 0;
    half->architecture.norm = NORM_LAYER;
    half->architecture.norm_place = is_m2m ? PRE_NORM : POST_NORM;
    half->architecture.plain_feed = true;
    half->embedding_norm = strcmp(type, "bart") == 0;
    half->output_norm = is_m2m;
    config->activation =
        read_activation(json, settings_text(json, "activation_function", is_m2m ? "relu" : "gelu"));
    config->layers = settings_count(json, decodes ? "decoder_layers" : "encoder_layers", 0);
    config->heads =
        settings_count(json, decodes ? "decoder_attention_heads" : "encoder_attention_heads", 0);
    config->head_size = config->width % config->heads ? 0 : config->width / config->heads;
    config->feed_width = settings_count(json, decodes ? "decoder_ffn_dim" : "encoder_ffn_dim", 0);
    config->context = settings_count(json, "max_position_embeddings", 1024);
    config->epsilon = 1e-5F;
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    if (settings_flag(json, "scale_embedding", is_m2m))
        config->embedding_scale = sqrtf((float)config->width);
}

/* A file may keep a tied matrix under any one of its names. */
static void find_embeddings(struct seq2seq *network, struct settings *json,
                            const struct checkpoint *checkpoint)
{
    static const char *const names[] = {"model.shared",
                                        "shared",
                                        "model.decoder.embed_tokens",
                                        "decoder.embed_tokens",
                                        "model.encoder.embed_tokens",
                                        "encoder.embed_tokens",
                                        "lm_head",
                                        NULL};
    network->decoder.embedding = seq2seq_find(checkpoint, names);
    if (!settings_flag(json, "share_encoder_decoder_embeddings", true)) {
        network->encoder.embedding = "model.encoder.embed_tokens";
        network->decoder.embedding =
            seq2seq_find(checkpoint, (const char *const[]){names[2], "lm_head", NULL});
        network->decoder.vocabulary =
            settings_count(json, "decoder_vocab_size", network->decoder.vocabulary);
    }
    network->head = seq2seq_find(checkpoint, (const char *const[]){"lm_head", NULL});
    network->head_bias = "final_logits_bias";
}

static const struct family {
    const char *type;
    enum position_kind positions;
    size_t first_position;
} families[] = {
    {"bart", POSITIONS_STORED, 2},     {"marian", POSITIONS_MARIAN, 0},
    {"m2m_100", POSITIONS_FAIRSEQ, 2}, {"t5", POSITIONS_RELATIVE, 0},
    {"mt5", POSITIONS_RELATIVE, 0},
};

static const struct family *find_family(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (strcmp(families[i].type, type) == 0)
            return &families[i];
    }
    return NULL;
}

clinfer_status seq2seq_check_type(const char *type, const char *path, clinfer_error *error)
{
    return find_family(type) ? CLINFER_OK
                             : FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                                    "a model of the type '%.60s' does not translate here; those of "
                                    "marian, m2m_100 "
                                    "(NLLB too), t5, mt5 and bart do",
                                    type);
}

clinfer_status seq2seq_read_config(struct seq2seq *network, const struct checkpoint *checkpoint,
                                   clinfer_error *error)
{
    clinfer_error latch = {0};
    struct settings json = checkpoint_settings(checkpoint, &latch);
    const char *type = settings_text(&json, "model_type", "");
    const struct family *family = find_family(type);
    if (!family)
        return seq2seq_check_type(type, checkpoint->metadata_path, error);
    bool is_t5 = family->positions == POSITIONS_RELATIVE;
    network->positions = family->positions;
    network->first_position = family->first_position;
    struct seq2seq_half *halves[] = {&network->encoder, &network->decoder};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        halves[i]->architecture.name = family->type;
        halves[i]->config.width = settings_count(&json, "d_model", 0);
        halves[i]->vocabulary = settings_count(&json, "vocab_size", 0);
        (is_t5 ? read_t5_half : read_bart_half)(&json, type, halves[i]);
    }
    network->naming = !is_t5                                     ? &bart_naming
                      : network->encoder.architecture.plain_feed ? &t5_naming
                                                                 : &gated_t5_naming;
    find_embeddings(network, &json, checkpoint);
    return latch_report(&latch, error);
}
