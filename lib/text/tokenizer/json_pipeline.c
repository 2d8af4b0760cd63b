/* The normalizer and pre-tokenizer of tokenizer.json. */
#include "text/tokenizer/definition.h"

#include "base/base64.h"
#include "base/sizes.h"
#include "text/json_fields.h"

#define MAX_INSERTED_BYTES 16

static void read_precompiled(struct tokenizer_builder *builder, const json_t *node)
{
    struct bytes map = {0};
    if (!base64_decode(text_at(node, "precompiled_charsmap"), &map))
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "the precompiled_charsmap is not base64");
    if (map.failed)
        LATCH_MEMORY(&builder->latch, builder->source);
    builder_add_normalizer(builder, (struct normalizer_step){NORMALIZER_MAP_GRAPHEMES,
                                                             .pattern = view_of_bytes(&map)});
    bytes_free(&map);
}

static void read_rewriting(struct tokenizer_builder *builder, const json_t *node)
{
    static const char *const names[] = {
        [NORMALIZER_PREPEND] = "Prepend", [NORMALIZER_REPLACE] = "Replace",
        [NORMALIZER_NFC] = "NFC",         [NORMALIZER_NFD] = "NFD",
        [NORMALIZER_NFKC] = "NFKC",       [NORMALIZER_NFKD] = "NFKD",
    };
    struct text_view type = text_at(node, "type");
    const json_t *pattern = json_object_get(node, "pattern");
    struct normalizer_step step = {0};
    while (step.kind < COUNT_OF(names) && !view_is(type, names[step.kind]))
        step.kind++;
    step.pattern = text_at(pattern, "String");
    step.content = text_at(node, step.kind == NORMALIZER_PREPEND ? "prepend" : "content");
    if (step.kind == NORMALIZER_REPLACE && view_is(text_at(pattern, "Regex"), " {2,}")) {
        step.kind = NORMALIZER_REPLACE_RUNS;
        step.pattern = view_of("  ");
    } else if (step.kind == COUNT_OF(names) ||
               (step.kind == NORMALIZER_REPLACE && !step.pattern.size)) {
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                     "the normalizer \"%.*s\" is not supported; supported: NFC, NFD, NFKC, NFKD, "
                     "Precompiled, Prepend, Replace (of a string, or of runs of spaces), Sequence, "
                     "Strip",
                     VIEW_FORMAT(type));
    }
    if (step.content.size > MAX_INSERTED_BYTES)
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                     "the normalizer inserts more than %d bytes at a time", MAX_INSERTED_BYTES);
    builder_add_normalizer(builder, step);
}

static void read_normalizer(struct tokenizer_builder *builder, const json_t *node)
{
    struct text_view type = text_at(node, "type");
    if (view_is(type, "Sequence")) {
        const json_t *children = json_object_get(node, "normalizers");
        for (size_t i = 0; i < json_array_size(children); i++)
            read_normalizer(builder, json_array_get(children, i));
    } else if (view_is(type, "Precompiled")) {
        read_precompiled(builder, node);
    } else if (view_is(type, "Strip")) {
        if (flag_at(node, "strip_left", false))
            builder_add_normalizer(builder,
                                   (struct normalizer_step){.kind = NORMALIZER_STRIP_LEFT});
        if (flag_at(node, "strip_right", false))
            builder_add_normalizer(builder,
                                   (struct normalizer_step){.kind = NORMALIZER_STRIP_RIGHT});
    } else {
        read_rewriting(builder, node);
    }
}

static void add_rewrite(struct tokenizer_builder *builder, enum splitter_kind kind,
                        const char *prefix)
{
    builder_add_splitter(builder, (struct splitter_step){.kind = kind, .prefix = prefix},
                         view_of(NULL));
}

static void add_pattern(struct tokenizer_builder *builder, const char *pattern,
                        enum split_behavior behavior)
{
    builder_add_splitter(builder, (struct splitter_step){SPLITTER_PATTERN, .behavior = behavior},
                         view_of(pattern));
}

static enum split_behavior read_behavior(struct tokenizer_builder *builder, const json_t *node)
{
    static const char *const names[] = {
        [SPLIT_ISOLATED] = "Isolated",
        [SPLIT_REMOVED] = "Removed",
        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
        [SPLIT_CONTIGUOUS] = "Contiguous",
    };
    struct text_view name = text_at(node, "behavior");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (view_is(name, names[i]))
            return (enum split_behavior)i;
    if (name.size)
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                     "the pre-tokenizer's behavior \"%.*s\" is not supported; supported: Isolated, "
                     "Removed, MergedWithPrevious, MergedWithNext, Contiguous",
                     VIEW_FORMAT(name));
    return SPLIT_ISOLATED;
}

static void read_split(struct tokenizer_builder *builder, const json_t *node)
{
    const json_t *pattern = json_object_get(node, "pattern");
    struct splitter_step step = {SPLITTER_PATTERN, .behavior = read_behavior(builder, node),
                                 .literal = json_object_get(pattern, "String"),
                                 .invert = flag_at(node, "invert", false)};
    struct text_view text = text_at(pattern, step.literal ? "String" : "Regex");
    if (!text.data)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "the pre-tokenizer Split has no pattern");
    builder_add_splitter(builder, step, text);
}

static void read_byte_level(struct tokenizer_builder *builder, const json_t *node)
{
    if (flag_at(node, "add_prefix_space", false))
        add_rewrite(builder, SPLITTER_PREFIX, " ");
    if (flag_at(node, "use_regex", true))
        add_pattern(builder, GPT2_PATTERN, SPLIT_ISOLATED);
    add_rewrite(builder, SPLITTER_BYTE_ALPHABET, NULL);
}

static void read_metaspace(struct tokenizer_builder *builder, const json_t *node)
{
    if (!view_is(text_at(node, "replacement"), SPACE_MARK))
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                     "the pre-tokenizer Metaspace is supported only with U+2581 for a space");
    add_rewrite(builder, SPLITTER_MARK_SPACES, NULL);
    struct text_view scheme = text_at(node, "prepend_scheme");
    if (flag_at(node, "add_prefix_space", true) && !view_is(scheme, "never"))
        add_rewrite(builder, view_is(scheme, "first") ? SPLITTER_PREFIX_FIRST : SPLITTER_PREFIX,
                    SPACE_MARK);
    if (flag_at(node, "split", true))
        add_pattern(builder, SPACE_MARK, SPLIT_MERGED_WITH_NEXT);
}

static void read_pre_tokenizer(struct tokenizer_builder *builder, const json_t *node)
{
    struct text_view type = text_at(node, "type");
    if (view_is(type, "Sequence")) {
        const json_t *children = json_object_get(node, "pretokenizers");
        for (size_t i = 0; i < json_array_size(children); i++)
            read_pre_tokenizer(builder, json_array_get(children, i));
    } else if (view_is(type, "Split")) {
        read_split(builder, node);
    } else if (view_is(type, "ByteLevel")) {
        read_byte_level(builder, node);
    } else if (view_is(type, "Metaspace")) {
        read_metaspace(builder, node);
    } else if (view_is(type, "WhitespaceSplit")) {
        add_pattern(builder, "\\s+", SPLIT_REMOVED);
    } else if (view_is(type, "Digits")) {
        bool individual = flag_at(node, "individual_digits", false);
        add_pattern(builder, individual ? "\\p{N}" : "\\p{N}+", SPLIT_ISOLATED);
    } else if (view_is(type, "Punctuation")) {
        add_pattern(builder, PUNCTUATION_PATTERN, read_behavior(builder, node));
    } else {
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                     "the pre-tokenizer \"%.*s\" is not supported; supported: ByteLevel, Digits, "
                     "Metaspace, Punctuation, Sequence, Split, WhitespaceSplit",
                     VIEW_FORMAT(type));
    }
}

void builder_read_pipeline(struct tokenizer_builder *builder, const json_t *definition)
{
    const json_t *normalizer = json_object_get(definition, "normalizer");
    if (normalizer && !json_is_null(normalizer))
        read_normalizer(builder, normalizer);
    const json_t *pre_tokenizer = json_object_get(definition, "pre_tokenizer");
    if (pre_tokenizer && !json_is_null(pre_tokenizer))
        read_pre_tokenizer(builder, pre_tokenizer);
}
