/* The families of language models, and what their files call each tensor. */
#include "base/bytes.h"
#include "model/language/config.h"

#include <string.h>

static const struct naming gguf = {
    .layers = "blk.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"attn_norm"},
            [PART_QUERY] = {"attn_q"},
            [PART_KEY] = {"attn_k"},
            [PART_VALUE] = {"attn_v"},
            [PART_JOINED_QKV] = {"attn_qkv"},
            [PART_QUERY_NORM] = {"attn_q_norm"},
            [PART_KEY_NORM] = {"attn_k_norm"},
            [PART_SINKS] = {"attn_sinks"},
            [PART_ATTENTION_OUTPUT] = {"attn_output"},
            [PART_AFTER_ATTENTION_NORM] = {"post_attention_norm"},
            [PART_MIXER_GATE] = {"attn_gate"},
            [PART_MIXER_INPUT] = {"attn_qkv"},
            [PART_JOINED_MIXER_INPUT] = {"ssm_in", "attn_qkv_gate"},
            [PART_FILTERS] = {"ssm_conv1d"},
            [PART_STEPS] = {"ssm_alpha"},
            [PART_STRENGTHS] = {"ssm_beta"},
            [PART_JOINED_STEPS] = {"ssm_beta_alpha"},
            [PART_STEP_BIAS] = {"ssm_dt.bias", "ssm_dt"},
            [PART_RATES] = {"ssm_a"},
            [PART_SKIPS] = {"ssm_d"},
            [PART_MIXER_NORM] = {"ssm_norm"},
            [PART_MIXER_OUTPUT] = {"ssm_out"},
            [PART_FEED_NORM] = {"ffn_norm"},
            [PART_SHARED_GATE] = {"ffn_gate_inp_shexp"},
            [PART_GATE] = {"ffn_gate", "ffn_gate_shexp"},
            [PART_UP] = {"ffn_up", "ffn_up_shexp"},
            [PART_JOINED_GATE_UP] = {"ffn_up"},
            [PART_DOWN] = {"ffn_down", "ffn_down_shexp"},
            [PART_AFTER_FEED_NORM] = {"post_ffw_norm"},
            [PART_ROUTER] = {"ffn_gate_inp"},
            [PART_CHOICE_BIAS] = {"exp_probs_b.bias"},
            [PART_EXPERT_GATE] = {"ffn_gate_exps"},
            [PART_EXPERT_UP] = {"ffn_up_exps"},
            [PART_EXPERT_GATE_UP] = {"ffn_gate_up_exps"},
            [PART_EXPERT_DOWN] = {"ffn_down_exps"},
            [PART_EMBEDDING] = {"token_embd"},
            [PART_POSITIONS] = {"position_embd"},
            [PART_OUTPUT_NORM] = {"output_norm"},
            [PART_HEAD] = {"output"},
        },
};

/* The 7B model has one norm for both blocks. */
static const struct naming falcon_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"attn_norm_2", "attn_norm"},
            [PART_FEED_NORM] = {"attn_norm"},
        },
};

static const struct naming llama_folder = {
    .layers = "layers.",
    .experts = "mlp.experts.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"input_layernorm"},
            [PART_QUERY] = {"self_attn.q_proj"},
            [PART_KEY] = {"self_attn.k_proj"},
            [PART_VALUE] = {"self_attn.v_proj"},
            [PART_JOINED_QKV] = {"self_attn.qkv_proj"},
            [PART_QUERY_NORM] = {"self_attn.q_norm"},
            [PART_KEY_NORM] = {"self_attn.k_norm"},
            [PART_ATTENTION_OUTPUT] = {"self_attn.o_proj"},
            [PART_FEED_NORM] = {"post_attention_layernorm"},
            [PART_GATE] = {"mlp.gate_proj", "mlp.shared_experts.gate_proj"},
            [PART_UP] = {"mlp.up_proj", "mlp.shared_experts.up_proj"},
            [PART_JOINED_GATE_UP] = {"mlp.gate_up_proj"},
            [PART_DOWN] = {"mlp.down_proj", "mlp.shared_experts.down_proj"},
            [PART_ROUTER] = {"mlp.gate"},
            [PART_CHOICE_BIAS] = {"mlp.gate.e_score_correction_bias"},
            [PART_EXPERT_GATE] = {"gate_proj"},
            [PART_EXPERT_UP] = {"up_proj"},
            [PART_EXPERT_GATE_UP] = {"mlp.experts.gate_up_proj"},
            [PART_EXPERT_DOWN] = {"down_proj", "mlp.experts.down_proj"},
            [PART_EMBEDDING] = {"embed_tokens"},
            [PART_OUTPUT_NORM] = {"norm"},
            [PART_HEAD] = {"lm_head", "language_model.lm_head"},
        },
};

static const struct naming gemma_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .norms_minus_one = true,
    .parts =
        {
            [PART_AFTER_ATTENTION_NORM] = {"post_attention_layernorm"},
            [PART_FEED_NORM] = {"pre_feedforward_layernorm"},
            [PART_AFTER_FEED_NORM] = {"post_feedforward_layernorm"},
        },
};

static const struct naming mixtral_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .experts = "block_sparse_moe.experts.",
    .parts =
        {
            [PART_ROUTER] = {"block_sparse_moe.gate", "mlp.gate"},
            [PART_EXPERT_GATE] = {"w1"},
            [PART_EXPERT_UP] = {"w3"},
            [PART_EXPERT_DOWN] = {"w2", "mlp.experts.down_proj"},
        },
};

static const struct naming granite_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .joined_gate_up = true,
    .parts =
        {
            [PART_JOINED_MIXER_INPUT] = {"mamba.in_proj"},
            [PART_FILTERS] = {"mamba.conv1d"},
            [PART_STEP_BIAS] = {"mamba.dt_bias"},
            [PART_RATES] = {"mamba.A_log"},
            [PART_SKIPS] = {"mamba.D"},
            [PART_MIXER_NORM] = {"mamba.norm"},
            [PART_MIXER_OUTPUT] = {"mamba.out_proj"},
            [PART_JOINED_GATE_UP] = {"shared_mlp.input_linear"},
            [PART_DOWN] = {"shared_mlp.output_linear"},
            [PART_ROUTER] = {"block_sparse_moe.router.layer"},
            [PART_EXPERT_GATE_UP] = {"block_sparse_moe.input_linear"},
            [PART_EXPERT_DOWN] = {"block_sparse_moe.output_linear"},
        },
};

/* What is named as Gemma's norm after attention is the norm before the feed-forward block. */
static const struct naming post_attention_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts = {[PART_FEED_NORM] = {"post_attention_norm"}},
};

static const struct naming qwen35_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .experts = "mlp.experts.",
    .norms_minus_one = true,
    .parts =
        {
            [PART_MIXER_GATE] = {"linear_attn.in_proj_z"},
            [PART_MIXER_INPUT] = {"linear_attn.in_proj_qkv"},
            [PART_FILTERS] = {"linear_attn.conv1d"},
            [PART_STEPS] = {"linear_attn.in_proj_a"},
            [PART_STRENGTHS] = {"linear_attn.in_proj_b"},
            [PART_STEP_BIAS] = {"linear_attn.dt_bias"},
            [PART_RATES] = {"linear_attn.A_log"},
            [PART_MIXER_NORM] = {"linear_attn.norm"},
            [PART_MIXER_OUTPUT] = {"linear_attn.out_proj"},
            [PART_GATE] = {"mlp.gate_proj", "mlp.shared_expert.gate_proj"},
            [PART_UP] = {"mlp.up_proj", "mlp.shared_expert.up_proj"},
            [PART_DOWN] = {"mlp.down_proj", "mlp.shared_expert.down_proj"},
            [PART_SHARED_GATE] = {"mlp.shared_expert_gate"},
        },
};

static const struct naming lfm2_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_JOINED_MIXER_INPUT] = {"shortconv.in_proj"},
            [PART_FILTERS] = {"shortconv.conv"},
            [PART_MIXER_OUTPUT] = {"shortconv.out_proj"},
            [PART_OUTPUT_NORM] = {"token_embd_norm", "output_norm"},
        },
};

static const struct naming lfm2_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .experts = "feed_forward.experts.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"operator_norm"},
            [PART_QUERY_NORM] = {"self_attn.q_layernorm"},
            [PART_KEY_NORM] = {"self_attn.k_layernorm"},
            [PART_ATTENTION_OUTPUT] = {"self_attn.out_proj"},
            [PART_JOINED_MIXER_INPUT] = {"conv.in_proj"},
            [PART_FILTERS] = {"conv.conv"},
            [PART_MIXER_OUTPUT] = {"conv.out_proj"},
            [PART_FEED_NORM] = {"ffn_norm"},
            [PART_GATE] = {"feed_forward.w1"},
            [PART_UP] = {"feed_forward.w3"},
            [PART_DOWN] = {"feed_forward.w2"},
            [PART_ROUTER] = {"feed_forward.gate"},
            [PART_CHOICE_BIAS] = {"feed_forward.expert_bias"},
            [PART_EXPERT_GATE] = {"w1"},
            [PART_EXPERT_UP] = {"w3"},
            [PART_EXPERT_DOWN] = {"w2"},
            [PART_OUTPUT_NORM] = {"embedding_norm"},
        },
};

static const struct naming nemotron_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_FEED_NORM] = {"attn_norm"},
        },
};

static const struct naming nemotron_folder = {
    .base = &llama_folder,
    .root = "backbone.",
    .layers = "layers.",
    .experts = "mixer.experts.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"norm"},
            [PART_QUERY] = {"mixer.q_proj"},
            [PART_KEY] = {"mixer.k_proj"},
            [PART_VALUE] = {"mixer.v_proj"},
            [PART_ATTENTION_OUTPUT] = {"mixer.o_proj"},
            [PART_JOINED_MIXER_INPUT] = {"mixer.in_proj"},
            [PART_FILTERS] = {"mixer.conv1d"},
            [PART_STEP_BIAS] = {"mixer.dt_bias"},
            [PART_RATES] = {"mixer.A_log"},
            [PART_SKIPS] = {"mixer.D"},
            [PART_MIXER_NORM] = {"mixer.norm"},
            [PART_MIXER_OUTPUT] = {"mixer.out_proj"},
            [PART_FEED_NORM] = {"norm"},
            [PART_UP] = {"mixer.up_proj", "mixer.shared_experts.up_proj"},
            [PART_DOWN] = {"mixer.down_proj", "mixer.shared_experts.down_proj"},
            [PART_ROUTER] = {"mixer.gate"},
            [PART_CHOICE_BIAS] = {"mixer.gate.e_score_correction_bias"},
            [PART_EMBEDDING] = {"embeddings", "embedding"},
            [PART_OUTPUT_NORM] = {"norm_f"},
        },
};

static const struct naming olmo_folder = {.base = &gemma_folder, .layers = "layers."};

/* The second spellings are Ollama's. */
static const struct naming gpt_oss_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_ATTENTION_OUTPUT] = {"attn_output", "attn_out"},
            [PART_FEED_NORM] = {"post_attention_norm", "ffn_norm"},
        },
};

static const struct naming gpt_oss_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .interleaved_experts = true,
    .parts =
        {
            [PART_SINKS] = {"self_attn.sinks"},
            [PART_ROUTER] = {"mlp.router"},
            [PART_EXPERT_DOWN] = {"mlp.experts.down_proj"},
        },
};

static const struct naming gemma4_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_ROUTER_NORM] = {"ffn_gate_inp.scale"},
            [PART_EXPERT_SCALES] = {"ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"},
            [PART_EXPERTS_NORM] = {"pre_ffw_norm_2"},
            [PART_AFTER_EXPERTS_NORM] = {"post_ffw_norm_2"},
            [PART_AFTER_SHARED_NORM] = {"post_ffw_norm_1"},
            [PART_INPUT_GATE] = {"inp_gate"},
            [PART_INPUT_OUTPUT] = {"proj"},
            [PART_AFTER_INPUT_NORM] = {"post_norm"},
            [PART_LAYER_SCALE] = {"layer_output_scale"},
            [PART_LAYER_EMBEDDINGS] = {"per_layer_token_embd"},
            [PART_LAYER_PROJECTION] = {"per_layer_model_proj"},
            [PART_LAYER_PROJECTION_NORM] = {"per_layer_proj_norm"},
        },
};

static const struct naming gemma4_folder = {
    .base = &gemma_folder,
    .layers = "layers.",
    .ignored = (const char *const[]){"audio_tower.", "embed_audio.", "embed_vision.",
                                     "vision_embedder.", NULL},
    .parts =
        {
            [PART_ROUTER] = {"router.proj"},
            [PART_EXPERT_GATE_UP] = {"experts.gate_up_proj"},
            [PART_EXPERT_DOWN] = {"experts.down_proj"},
            [PART_ROUTER_NORM] = {"router.scale"},
            [PART_EXPERT_SCALES] = {"router.per_expert_scale"},
            [PART_EXPERTS_NORM] = {"pre_feedforward_layernorm_2"},
            [PART_AFTER_EXPERTS_NORM] = {"post_feedforward_layernorm_2"},
            [PART_AFTER_SHARED_NORM] = {"post_feedforward_layernorm_1"},
            [PART_INPUT_GATE] = {"per_layer_input_gate"},
            [PART_INPUT_OUTPUT] = {"per_layer_projection"},
            [PART_AFTER_INPUT_NORM] = {"post_per_layer_input_norm"},
            [PART_LAYER_SCALE] = {"layer_scalar"},
            [PART_LAYER_EMBEDDINGS] = {"embed_tokens_per_layer"},
            [PART_LAYER_PROJECTION] = {"per_layer_model_projection"},
            [PART_LAYER_PROJECTION_NORM] = {"per_layer_projection_norm"},
        },
};

static const struct naming latent_gguf = {
    .base = &gguf,
    .layers = "blk.",
    .parts =
        {
            [PART_QUERY_DOWN] = {"attn_q_a"},
            [PART_QUERY_NORM] = {"attn_q_a_norm"},
            [PART_QUERY] = {"attn_q", "attn_q_b"},
            [PART_KEY] = {"attn_kv_a_mqa"},
            [PART_KEY_NORM] = {"attn_kv_a_norm"},
            [PART_KEY_UP] = {"attn_k_b"},
            [PART_VALUE_UP] = {"attn_v_b"},
            [PART_JOINED_KV_UP] = {"attn_kv_b"},
        },
};

static const struct naming latent_folder = {
    .base = &llama_folder,
    .layers = "layers.",
    .experts = "mlp.experts.",
    .parts =
        {
            [PART_QUERY_DOWN] = {"self_attn.q_a_proj"},
            [PART_QUERY_NORM] = {"self_attn.q_a_layernorm"},
            [PART_QUERY] = {"self_attn.q_proj", "self_attn.q_b_proj"},
            [PART_KEY] = {"self_attn.kv_a_proj_with_mqa"},
            [PART_KEY_NORM] = {"self_attn.kv_a_layernorm"},
            [PART_JOINED_KV_UP] = {"self_attn.kv_b_proj"},
        },
};

static const struct naming falcon_folder = {
    .root = "transformer.",
    .layers = "h.",
    .grouped_qkv = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"ln_attn", "input_layernorm"},
            [PART_JOINED_QKV] = {"self_attention.query_key_value"},
            [PART_ATTENTION_OUTPUT] = {"self_attention.dense"},
            [PART_FEED_NORM] = {"ln_mlp", "input_layernorm"},
            [PART_UP] = {"mlp.dense_h_to_4h"},
            [PART_DOWN] = {"mlp.dense_4h_to_h"},
            [PART_EMBEDDING] = {"word_embeddings"},
            [PART_OUTPUT_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
        },
};

static const struct naming gpt2_folder = {
    .root = "transformer.",
    .layers = "h.",
    .transposed = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"ln_1"},
            [PART_JOINED_QKV] = {"attn.c_attn"},
            [PART_ATTENTION_OUTPUT] = {"attn.c_proj"},
            [PART_FEED_NORM] = {"ln_2"},
            [PART_UP] = {"mlp.c_fc"},
            [PART_DOWN] = {"mlp.c_proj"},
            [PART_EMBEDDING] = {"wte"},
            [PART_POSITIONS] = {"wpe"},
            [PART_OUTPUT_NORM] = {"ln_f"},
            [PART_HEAD] = {"lm_head"},
        },
};

#define LLAMA_LIKE                                                                                 \
    .gguf_naming = &gguf, .folder_naming = &llama_folder, .activation = ACTIVATION_SILU
#define GRANITE_LIKE                                                                               \
    .gguf_naming = &gguf, .read_json = config_read_granite, .read_gguf = config_read_granite_gguf, \
    .activation = ACTIVATION_SILU, .adjacent_rope_in_gguf = true
#define QWEN3VL_LIKE                                                                               \
    LLAMA_LIKE, .read_gguf = config_read_qwen_vl_gguf, .head_norms = true, .rope_base = 5e5,       \
                .json_defaults = "{\"head_dim\": 128, \"tie_word_embeddings\": true}"
#define QWEN35_LIKE                                                                                \
    .gguf_naming = &post_attention_gguf, .folder_naming = &qwen35_folder,                          \
    .read_json = config_read_qwen35, .read_gguf = config_read_qwen35_gguf,                         \
    .recurrent_mixer = MIXER_DELTA_RULE, .activation = ACTIVATION_SILU, .head_norms = true,        \
    .gated_attention = true, .partial_rope = true,                                                 \
    .json_defaults =                                                                               \
        "{\"head_dim\": 256, \"partial_rotary_factor\": 0.25, \"intermediate_size\": 12288, "      \
        "\"tie_word_embeddings\": true}"
#define LFM2_LIKE                                                                                  \
    .gguf_naming = &lfm2_gguf, .folder_naming = &lfm2_folder, .read_json = config_read_lfm2,       \
    .read_gguf = config_read_lfm2_gguf, .recurrent_mixer = MIXER_CONVOLUTION,                      \
    .activation = ACTIVATION_SILU, .head_norms = true, .rope_base = 1e6,                           \
    .json_defaults = "{\"intermediate_size\": 12288, \"tie_word_embeddings\": true, "              \
                     "\"scoring_func\": \"sigmoid\"}"
#define NEMOTRON_LIKE                                                                              \
    .gguf_naming = &nemotron_gguf, .folder_naming = &nemotron_folder,                              \
    .read_json = config_read_nemotron, .read_gguf = config_read_nemotron_gguf,                     \
    .recurrent_mixer = MIXER_STATE_SPACE, .activation = ACTIVATION_RELU,                           \
    .squared_activation = true, .plain_feed = true, .one_sublayer = true
#define DEEPSEEK_LIKE                                                                              \
    .gguf_naming = &latent_gguf, .folder_naming = &latent_folder, .read_json = config_read_latent, \
    .read_gguf = config_read_latent_gguf, .activation = ACTIVATION_SILU,                           \
    .adjacent_rope_in_gguf = true, .latent = true
#define GEMMA_LIKE                                                                                 \
    .gguf_naming = &gguf, .folder_naming = &gemma_folder, .activation = ACTIVATION_GELU_TANH,      \
    .norm_place = SANDWICH_NORM, .scaled_embedding = true
#define GEMMA_DEFAULTS                                                                             \
    "\"num_attention_heads\": 8, \"num_key_value_heads\": 4, \"head_dim\": 256, "                  \
    "\"query_pre_attn_scalar\": 256, \"sliding_window\": 4096, \"tie_word_embeddings\": true"

static const struct architecture architectures[] = {
    {.name = "llama",
     .model_types = {"llama"},
     LLAMA_LIKE,
     .json_defaults = "{\"max_position_embeddings\": 2048}",
     .adjacent_rope_in_gguf = true},
    /* Its GGUF files say llama. */
    {.name = "mistral",
     .model_types = {"mistral"},
     LLAMA_LIKE,
     .read_json = config_read_window,
     .json_defaults = "{\"num_key_value_heads\": 8, \"sliding_window\": 4096}",
     .adjacent_rope_in_gguf = true},
    {.name = "mixtral", /* likewise */
     .model_types = {"mixtral"},
     .gguf_naming = &gguf,
     .folder_naming = &mixtral_folder,
     .read_json = config_read_window,
     .json_defaults = "{\"num_key_value_heads\": 8, \"rms_norm_eps\": 1e-5}",
     .rope_base = 1e6,
     .activation = ACTIVATION_SILU,
     .adjacent_rope_in_gguf = true},
    {.name = "mistral3",
     .model_types = {"ministral3", "mistral3"},
     LLAMA_LIKE,
     .read_json = config_read_window,
     .read_gguf = config_read_ministral3_gguf,
     .json_defaults = "{\"num_key_value_heads\": 8, \"head_dim\": 128, \"rms_norm_eps\": 1e-5, "
                      "\"tie_word_embeddings\": true}",
     .adjacent_rope_in_gguf = true},
    {.name = "olmo2",
     .model_types = {"olmo2", "olmo3"},
     .gguf_naming = &gguf,
     .folder_naming = &olmo_folder,
     .read_json = config_read_periodic_window,
     .json_defaults = "{\"rms_norm_eps\": 1e-5}",
     .norm_place = OUTPUT_NORM,
     .activation = ACTIVATION_SILU,
     .row_norms = true,
     .unscaled_windows = true,
     .window_period = 4},
    {.name = "gpt-oss",
     .model_types = {"gpt_oss"},
     .gguf_naming = &gpt_oss_gguf,
     .folder_naming = &gpt_oss_folder,
     .read_json = config_read_gpt_oss,
     .read_gguf = config_read_gpt_oss_gguf,
     .json_defaults =
         "{\"num_key_value_heads\": 8, \"head_dim\": 64, \"rms_norm_eps\": 1e-5, "
         "\"sliding_window\": 128, \"rope_parameters\": {\"rope_type\": \"yarn\", "
         "\"factor\": 32, \"truncate\": false, \"original_max_position_embeddings\": 4096}}",
     .gguf_defaults = "{\"gpt-oss.rope.scaling.yarn_truncate\": false}",
     .activation = ACTIVATION_SILU,
     .sinks = true,
     .window_period = 2,
     .rope_base = 150000},
    {.name = "deepseek2",
     .model_types = {"deepseek_v2"},
     DEEPSEEK_LIKE,
     .json_defaults = "{\"norm_topk_prob\": false, \"topk_method\": \"greedy\"}",
     .gguf_defaults = "{\"deepseek2.expert_weights_norm\": false}"},
    /* The GGUF files of these two say deepseek2. */
    {.name = "deepseek3",
     .model_types = {"deepseek_v3"},
     DEEPSEEK_LIKE,
     .json_defaults = "{\"scoring_func\": \"sigmoid\"}"},
    {.name = "glm4moelite",
     .model_types = {"glm4_moe_lite"},
     DEEPSEEK_LIKE,
     .json_defaults = "{\"scoring_func\": \"sigmoid\", \"rms_norm_eps\": 1e-5}"},
    {.name = "smollm3",
     .model_types = {"smollm3"},
     LLAMA_LIKE,
     .read_json = config_read_smollm3,
     .read_gguf = config_read_smollm3_gguf,
     .json_defaults = "{\"num_key_value_heads\": 4, \"tie_word_embeddings\": true}",
     .rope_base = 2e6,
     .adjacent_rope_in_gguf = true},
    {.name = "granite", .model_types = {"granite"}, .folder_naming = &llama_folder, GRANITE_LIKE},
    {.name = "granitemoe",
     .model_types = {"granitemoe", "granitemoeshared"},
     .folder_naming = &granite_folder,
     GRANITE_LIKE},
    {.name = "glm4moe",
     .model_types = {"glm4_moe"},
     .gguf_naming = &post_attention_gguf,
     .folder_naming = &llama_folder,
     .json_defaults =
         "{\"rms_norm_eps\": 1e-5, \"partial_rotary_factor\": 0.5, \"scoring_func\": \"sigmoid\"}",
     .activation = ACTIVATION_SILU,
     .partial_rope = true,
     .optional_head_norms = true},
    {.name = "qwen2", .model_types = {"qwen2"}, LLAMA_LIKE, .read_json = config_read_qwen},
    {.name = "qwen3",
     .model_types = {"qwen3"},
     LLAMA_LIKE,
     .read_json = config_read_qwen,
     .json_defaults = "{\"head_dim\": 128}",
     .head_norms = true},
    {.name = "qwen3moe",
     .model_types = {"qwen3_moe"},
     LLAMA_LIKE,
     .read_json = config_read_qwen,
     .json_defaults = "{\"num_key_value_heads\": 4, \"norm_topk_prob\": false}",
     .head_norms = true},
    {.name = "qwen3vl", .model_types = {"qwen3_vl_text", "qwen3_vl"}, QWEN3VL_LIKE},
    {.name = "qwen3vlmoe", .model_types = {"qwen3_vl_moe_text", "qwen3_vl_moe"}, QWEN3VL_LIKE},
    {.name = "qwen35", .model_types = {"qwen3_5_text", "qwen3_5"}, QWEN35_LIKE},
    {.name = "qwen35moe", .model_types = {"qwen3_5_moe_text", "qwen3_5_moe"}, QWEN35_LIKE},
    {.name = "lfm2", .model_types = {"lfm2"}, LFM2_LIKE},
    {.name = "lfm2moe", .model_types = {"lfm2_moe"}, LFM2_LIKE},
    {.name = "granitehybrid",
     .model_types = {"granitemoehybrid"},
     .gguf_naming = &gguf,
     .folder_naming = &granite_folder,
     .read_json = config_read_granite_hybrid,
     .read_gguf = config_read_granite_hybrid_gguf,
     .json_defaults = "{\"num_local_experts\": 8, \"shared_intermediate_size\": 1024}",
     .recurrent_mixer = MIXER_STATE_SPACE,
     .activation = ACTIVATION_SILU,
     .adjacent_rope_in_gguf = true},
    {.name = "nemotron_h",
     .model_types = {"nemotron_h"},
     NEMOTRON_LIKE,
     .json_defaults = "{\"num_hidden_layers\": 1, \"scoring_func\": \"sigmoid\"}"},
    {.name = "nemotron_h_moe",
     NEMOTRON_LIKE,
     .gguf_defaults = "{\"nemotron_h_moe.expert_gating_func\": 2}"},
    {.name = "gemma2",
     .model_types = {"gemma2"},
     GEMMA_LIKE,
     .read_json = config_read_gemma,
     .json_defaults = "{" GEMMA_DEFAULTS ", \"attn_logit_softcapping\": 50, "
                      "\"final_logit_softcapping\": 30}",
     .gguf_defaults = "{\"gemma2.attention.sliding_window\": 4096, "
                      "\"gemma2.attn_logit_softcapping\": 50, "
                      "\"gemma2.final_logit_softcapping\": 30}",
     .window_period = 2,
     .layers_of_27b = 46},
    {.name = "gemma3",
     .model_types = {"gemma3_text", "gemma3"},
     GEMMA_LIKE,
     .read_json = config_read_gemma3,
     .json_defaults = "{" GEMMA_DEFAULTS ", \"max_position_embeddings\": 131072}",
     .rope_base = 1e6,
     .head_norms = true,
     .window_period = 6,
     .window_base = 10000,
     .layers_of_27b = 62},
    {.name = "gemma4",
     .model_types = {"gemma4_text", "gemma4", "gemma4_unified_text", "gemma4_unified"},
     .gguf_naming = &gemma4_gguf,
     .folder_naming = &gemma4_folder,
     .read_json = config_read_gemma4,
     .read_gguf = config_read_gemma4_gguf,
     .json_defaults = "{\"head_dim\": 256, \"tie_word_embeddings\": true, \"rope_parameters\": {"
                      "\"full_attention\": {\"rope_type\": \"proportional\", "
                      "\"partial_rotary_factor\": 0.25}}}",
     .norm_place = SANDWICH_NORM,
     .activation = ACTIVATION_GELU_TANH,
     .head_norms = true,
     .value_norms = true,
     .scaled_layers = true,
     .uneven_layers = true,
     .scaled_embedding = true,
     .window_period = 6,
     .rope_base = 1e6,
     .window_base = 10000},
    {.name = "phi3",
     .model_types = {"phi3"},
     LLAMA_LIKE,
     .read_json = config_read_window,
     .json_defaults = "{\"rms_norm_eps\": 1e-5, \"original_max_position_embeddings\": 4096}",
     .partial_rope = true,
     .joined_gate_up = true},
    {.name = "falcon",
     .model_types = {"falcon"},
     .gguf_naming = &falcon_gguf,
     .folder_naming = &falcon_folder,
     .read_json = config_read_falcon,
     .json_defaults = "{\"max_position_embeddings\": 2048, \"tie_word_embeddings\": true}",
     .norm = NORM_LAYER,
     .activation = ACTIVATION_GELU,
     .plain_feed = true,
     .parallel_feed = true},
    {.name = "gpt2",
     .model_types = {"gpt2"},
     .gguf_naming = &gguf,
     .folder_naming = &gpt2_folder,
     .read_json = config_read_gpt2,
     .json_defaults = "{\"tie_word_embeddings\": true}",
     .norm = NORM_LAYER,
     .activation = ACTIVATION_GELU_TANH,
     .learned_positions = true,
     .plain_feed = true},
};

const struct architecture *architecture_find(const char *name, bool by_model_type,
                                             const char *source, clinfer_error *error)
{
    struct bytes known = {0};
    const struct architecture *found = NULL;
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        const struct architecture *row = &architectures[i];
        for (size_t j = 0; j < (by_model_type ? COUNT_OF(row->model_types) : 1); j++) {
            const char *candidate = by_model_type ? row->model_types[j] : row->name;
            if (!candidate)
                continue;
            if (strcmp(candidate, name) == 0)
                found = row;
            bytes_printf(&known, "%s%s", known.size ? ", " : "", candidate);
        }
    }
    if (!found)
        error_set(error, CLINFER_ERROR_UNSUPPORTED, source,
                  "the architecture \"%.100s\" is not supported; these are: %s", name,
                  known.failed ? "(out of memory)" : known.data);
    bytes_free(&known);
    return found;
}
