/* A tokenizer from GGUF's keys. */
#include "text/tokenizer/definition.h"

static bool switch_value(enum vocabulary_switch value, bool fallback)
{
    return value == VOCABULARY_DEFAULT ? fallback : value == VOCABULARY_ON;
}

static float score_of(const struct vocabulary *vocabulary, size_t id)
{
    float score = 0;
    if (vocabulary->scores)
        memcpy(&score, (const char *)vocabulary->scores + id * sizeof score, sizeof score);
    return score;
}

static enum token_type type_of(const struct vocabulary *vocabulary, int32_t id)
{
    int32_t type = TOKEN_NORMAL;
    if (vocabulary->types)
        memcpy(&type, (const char *)vocabulary->types + (size_t)id * sizeof type, sizeof type);
    else if (id == vocabulary->bos || id == vocabulary->eos)
        return TOKEN_CONTROL;
    /* Older converters left the turn markers as ordinary tokens. */
    struct text_view spelling = vocabulary->tokens[id];
    if (spelling_ends_turn(spelling) || view_is(spelling, "<|im_start|>") ||
        view_is(spelling, "<start_of_turn>"))
        return TOKEN_CONTROL;
    return type >= TOKEN_NORMAL && type <= TOKEN_BYTE ? (enum token_type)type : TOKEN_UNUSED;
}

/* Phi-3's markers swallow the white space after them, also in files converted to another
 * architecture. */
static bool strips_right(const struct vocabulary *vocabulary, struct text_view spelling)
{
    bool phi3 = view_is(vocabulary->model, "llama") &&
                (view_is(vocabulary->architecture, "phi3") ||
                 view_starts_with(vocabulary->name, view_of("Phi-3")) ||
                 view_starts_with(vocabulary->name, view_of("Phi3")));
    return phi3 && !view_is(spelling, "<unk>") && !view_is(spelling, "<s>") &&
           !view_is(spelling, "<|endoftext|>");
}

static void read_tokens(struct tokenizer_builder *builder, const struct vocabulary *vocabulary)
{
    for (int32_t id = 0; (size_t)id < vocabulary->token_count; id++) {
        struct text_view spelling = vocabulary->tokens[id];
        enum token_type type = type_of(vocabulary, id);
        builder_set_token(builder, id, spelling, type);
        builder_set_score(builder, id, score_of(vocabulary, (size_t)id));
        if (type == TOKEN_UNKNOWN && builder->tokenizer->unknown == NO_TOKEN)
            builder->tokenizer->unknown = id;
        if (type == TOKEN_CONTROL || type == TOKEN_UNKNOWN || type == TOKEN_USER_DEFINED)
            builder_add_token(builder,
                              (struct added_token){
                                  .spelling = spelling,
                                  .id = id,
                                  .control = type != TOKEN_USER_DEFINED,
                                  .strip_right = strips_right(vocabulary, spelling),
                              },
                              false);
    }
}

static void read_merges(struct tokenizer_builder *builder, const struct vocabulary *vocabulary)
{
    if (!vocabulary->merges) {
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "tokenizer.ggml.merges is missing");
        return;
    }
    builder_start_merges(builder, vocabulary->merge_count);
    for (size_t i = 0; i < vocabulary->merge_count && builder_ok(builder); i++)
        builder_add_merge_line(builder, i, vocabulary->merges[i]);
}

static void use_space_marks(struct tokenizer_builder *builder, bool prefix)
{
    struct text_view mark = view_of(SPACE_MARK);
    if (prefix)
        builder_add_normalizer(builder,
                               (struct normalizer_step){NORMALIZER_PREPEND, .content = mark});
    builder_add_normalizer(
        builder,
        (struct normalizer_step){NORMALIZER_REPLACE, .pattern = view_of(" "), .content = mark});
    builder->tokenizer->byte_fallback = builder->tokenizer->fuse_unknown = true;
    builder->tokenizer->add_bos = true;
}

/* Files from before the key existed are recognised where only one answer is possible. */
static struct text_view preset_name(struct tokenizer_builder *builder,
                                    const struct vocabulary *vocabulary)
{
    /* The converter names a preset that lacks SmolLM3's ignore_merges, and is otherwise GLM's. */
    if (view_is(vocabulary->architecture, "smollm3") && view_is(vocabulary->pre, "smaug-bpe"))
        return view_of("glm4");
    if (vocabulary->pre.size || !builder_ok(builder))
        return vocabulary->pre;
    if (view_is(vocabulary->architecture, "gpt2"))
        return view_of("gpt-2");
    if (view_is(vocabulary->architecture, "falcon") || view_is(vocabulary->architecture, "qwen2"))
        return vocabulary->architecture;
    if (tokenizer_find(builder->tokenizer, view_of("<|start_header_id|>")) != NO_TOKEN)
        return view_of("llama3");
    BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                 "tokenizer.ggml.pre is missing, so the file does not say how to split text");
    error_hint(&builder->latch, "download a newer conversion of this model");
    return vocabulary->pre;
}

static int32_t checked_id(struct tokenizer_builder *builder, const char *name, int32_t id)
{
    if (id == NO_TOKEN || (id >= 0 && (size_t)id < builder->tokenizer->count))
        return id;
    BUILDER_FAIL(builder, CLINFER_ERROR_INPUT,
                 "tokenizer.ggml.%s_token_id is %d, but the vocabulary has %zu tokens", name, id,
                 builder->tokenizer->count);
    return NO_TOKEN;
}

static void read_special_ids(struct tokenizer_builder *builder, const struct vocabulary *vocabulary)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    tokenizer->bos = checked_id(builder, "bos", vocabulary->bos);
    tokenizer_add_end_token(tokenizer, checked_id(builder, "eos", vocabulary->eos));
    if (tokenizer->byte_alphabet) {
        tokenizer->unknown = NO_TOKEN; /* often declared as EOS, which text must not produce */
    } else {
        if (vocabulary->unknown != NO_TOKEN)
            tokenizer->unknown = checked_id(builder, "unknown", vocabulary->unknown);
        tokenizer_set_default_bos(tokenizer, tokenizer_find(tokenizer, view_of("<s>")));
        if (tokenizer->eos == NO_TOKEN)
            tokenizer_add_end_token(tokenizer, tokenizer_find(tokenizer, view_of("</s>")));
    }
    tokenizer_add_end_token(tokenizer, checked_id(builder, "eot", vocabulary->eot));
    tokenizer_add_end_token(tokenizer, checked_id(builder, "eom", vocabulary->eom));
    /* Gemma 4 needs its BOS, though many of its files leave that to the chat template. */
    tokenizer->add_bos = view_is(vocabulary->model, "gemma4") ||
                         switch_value(vocabulary->add_bos, tokenizer->add_bos);
    tokenizer->add_eos = switch_value(vocabulary->add_eos, false);
}

clinfer_status tokenizer_from_vocabulary(const struct vocabulary *vocabulary, const char *source,
                                         struct tokenizer **tokenizer, clinfer_error *error)
{
    struct tokenizer_builder builder = {.source = source};
    bool by_score = view_is(vocabulary->model, "llama");
    bool byte_level = view_is(vocabulary->model, "gpt2");
    if (!by_score && !byte_level && !view_is(vocabulary->model, "gemma4"))
        BUILDER_FAIL(
            &builder, CLINFER_ERROR_UNSUPPORTED,
            "the tokenizer model \"%.*s\" is not supported; supported: llama, gpt2, gemma4",
            VIEW_FORMAT(vocabulary->model));
    if (builder_start(&builder, vocabulary->token_count)) {
        read_tokens(&builder, vocabulary);
        if (byte_level)
            builder_use_preset(&builder, preset_name(&builder, vocabulary));
        else
            use_space_marks(&builder, switch_value(vocabulary->add_space_prefix, by_score));
        if (!by_score)
            read_merges(&builder, vocabulary);
        read_special_ids(&builder, vocabulary);
    }
    return builder_finish(&builder, tokenizer, error);
}
