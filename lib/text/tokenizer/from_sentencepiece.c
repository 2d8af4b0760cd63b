/* A tokenizer from a SentencePiece model, which is a ModelProto message. */
#include "text/tokenizer/definition.h"

#include "base/protobuf.h"

enum field_number {
    MODEL_PIECE = 1,
    MODEL_TRAINER = 2,
    MODEL_NORMALIZER = 3,
    PIECE_SPELLING = 1,
    PIECE_SCORE = 2,
    PIECE_TYPE = 3, /* numbered as enum token_type is */
    TRAINER_ALGORITHM = 3,
    TRAINER_SPACE_AS_SUFFIX = 24,
    TRAINER_BYTE_FALLBACK = 35,
    TRAINER_BOS = 41,
    TRAINER_EOS = 42,
    RULES_MAP = 2,
    RULES_ADD_PREFIX = 3,
    RULES_REMOVE_EXTRA_SPACES = 4,
    RULES_ESCAPE_SPACES = 5,
};

enum algorithm {
    ALGORITHM_UNIGRAM = 1,
    ALGORITHM_BPE,
};

/* The last of that number, or `fallback`. */
static struct field field_of(struct tokenizer_builder *builder, struct reader message,
                             enum field_number number, uint64_t fallback)
{
    struct field found = {.bits = fallback};
    for (struct field field; protobuf_next(&message, &field);)
        if (field.number == number)
            found = field;
    if (message.failed) {
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "not a SentencePiece model, or a damaged one");
        error_hint(&builder->latch, "download the file again");
    }
    return found;
}

static struct text_view text_of(struct field field)
{
    return (struct text_view){(const char *)field.content.data, field.content.size};
}

static void read_piece(struct tokenizer_builder *builder, int32_t id, struct reader piece)
{
    struct text_view spelling = text_of(field_of(builder, piece, PIECE_SPELLING, 0));
    uint64_t type = field_of(builder, piece, PIECE_TYPE, TOKEN_NORMAL).bits;
    uint32_t bits = (uint32_t)field_of(builder, piece, PIECE_SCORE, 0).bits;
    float score;
    memcpy(&score, &bits, sizeof score);
    if (!spelling.size || type < TOKEN_NORMAL || type > TOKEN_BYTE) {
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "piece %d is damaged", id);
        return;
    }
    builder_set_token(builder, id, spelling, (enum token_type)type);
    builder_set_score(builder, id, score);
    if (type == TOKEN_UNKNOWN)
        builder->tokenizer->unknown = id;
    /* Before the normalizer exists, since it leaves these as they are. */
    if (type == TOKEN_USER_DEFINED)
        builder_add_token(builder, (struct added_token){.spelling = spelling, .id = id}, true);
}

static void read_rules(struct tokenizer_builder *builder, struct reader rules)
{
    struct text_view space = view_of(" "), mark = view_of(SPACE_MARK);
    bool prefix = field_of(builder, rules, RULES_ADD_PREFIX, true).bits;
    bool squeezes = field_of(builder, rules, RULES_REMOVE_EXTRA_SPACES, true).bits;
    if (!field_of(builder, rules, RULES_ESCAPE_SPACES, true).bits)
        mark = space;
    if (prefix)
        builder_add_normalizer(builder,
                               (struct normalizer_step){NORMALIZER_PREPEND, .content = space});
    builder_add_normalizer(builder, (struct normalizer_step){
                                        NORMALIZER_MAP_LONGEST,
                                        .pattern = text_of(field_of(builder, rules, RULES_MAP, 0)),
                                        .spared = &builder->tokenizer->added_normalized,
                                    });
    if (squeezes && !prefix)
        builder_add_normalizer(builder,
                               (struct normalizer_step){NORMALIZER_STRIP_LEFT, .pattern = space});
    enum normalizer_kind marking = squeezes ? NORMALIZER_REPLACE_RUNS : NORMALIZER_REPLACE;
    builder_add_normalizer(builder,
                           (struct normalizer_step){marking, .pattern = space, .content = mark});
    if (squeezes)
        builder_add_normalizer(builder,
                               (struct normalizer_step){NORMALIZER_STRIP_RIGHT, .pattern = mark});
}

static int32_t control_token(const struct tokenizer *tokenizer, uint64_t id)
{
    return id < tokenizer->count && tokenizer->tokens[id].type == TOKEN_CONTROL ? (int32_t)id
                                                                                : NO_TOKEN;
}

static void read_model(struct tokenizer_builder *builder, struct reader model,
                       struct reader trainer)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    struct reader rules = field_of(builder, model, MODEL_NORMALIZER, 0).content;
    int32_t id = 0;
    for (struct field field; builder_ok(builder) && protobuf_next(&model, &field);)
        if (field.number == MODEL_PIECE)
            read_piece(builder, id++, field.content);
    if (tokenizer->unknown == NO_TOKEN)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "it has no piece for unknown characters");
    read_rules(builder, rules);
    tokenizer->fuse_unknown = tokenizer->sums_floats = true;
    tokenizer->byte_fallback = field_of(builder, trainer, TRAINER_BYTE_FALLBACK, false).bits;
    tokenizer->bos = control_token(tokenizer, field_of(builder, trainer, TRAINER_BOS, 1).bits);
    tokenizer->eos = control_token(tokenizer, field_of(builder, trainer, TRAINER_EOS, 2).bits);
}

clinfer_status tokenizer_from_sentencepiece(struct text_view file, const char *source,
                                            struct tokenizer **tokenizer, clinfer_error *error)
{
    struct tokenizer_builder builder = {.source = source};
    struct reader model = {.data = (const unsigned char *)file.data, .size = file.size};
    struct reader trainer = field_of(&builder, model, MODEL_TRAINER, 0).content;
    uint64_t algorithm = field_of(&builder, trainer, TRAINER_ALGORITHM, ALGORITHM_UNIGRAM).bits;
    if (algorithm != ALGORITHM_UNIGRAM && algorithm != ALGORITHM_BPE)
        BUILDER_FAIL(&builder, CLINFER_ERROR_UNSUPPORTED,
                     "SentencePiece's word and character models are not supported; supported: "
                     "Unigram, BPE");
    if (field_of(&builder, trainer, TRAINER_SPACE_AS_SUFFIX, false).bits)
        BUILDER_FAIL(&builder, CLINFER_ERROR_UNSUPPORTED,
                     "SentencePiece's treat_whitespace_as_suffix is not supported");
    if (builder_start(&builder, protobuf_count_fields(model, MODEL_PIECE))) {
        if (algorithm == ALGORITHM_UNIGRAM)
            builder_use_unigram(&builder);
        read_model(&builder, model, trainer);
    }
    return builder_finish(&builder, tokenizer, error);
}
