#include "cli/serve/routes/infill.h"

#include "base/view.h"
#include "cli/serve/routes/openai_prompts.h"

/* How far to look in a vocabulary that was loaded alone, whose size is not told. */
#define MOST_TOKENS (1 << 19)

enum mark {
    PREFIX,
    SUFFIX,
    MIDDLE,
    REPOSITORY,
    SEPARATOR,
    PADDING,
    END,
    MARK_COUNT,
};

/* Qwen and CodeGemma, StarCoder and Granite, SantaCoder, DeepSeek, Code Llama, and GLM. */
static const char *const spellings[MARK_COUNT][8] = {
    [PREFIX] = {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", " <PRE>",
                "▁<PRE>", "<|code_prefix|>"},
    [SUFFIX] = {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", " <SUF>",
                "▁<SUF>", "<|code_suffix|>"},
    [MIDDLE] = {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", " <MID>",
                "▁<MID>", "<|code_middle|>"},
    [REPOSITORY] = {"<|repo_name|>", "<repo_name>"},
    [SEPARATOR] = {"<|file_sep|>", "<|file_separator|>", "<file_sep>"},
    [PADDING] = {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"},
    [END] = {" <EOT>", "▁<EOT>"},
};

struct marks {
    int32_t tokens[MARK_COUNT];
    const char *spellings[MARK_COUNT]; /* NULL if the model lacks it */
};

static struct marks find_marks(const clinfer_model *model)
{
    size_t count = clinfer_model_get_info(model)->vocabulary_size;
    struct marks marks = {0};
    for (int32_t token = 0; (size_t)token < (count ? count : MOST_TOKENS); token++) {
        struct text_view piece;
        piece.data = clinfer_model_spell(model, token, &piece.size);
        if (!view_ends_with(piece, view_of(">")))
            continue;
        for (size_t mark = 0; mark < MARK_COUNT; mark++) {
            for (const char *const *spelling = spellings[mark]; *spelling; spelling++) {
                if (!view_is(piece, *spelling))
                    continue;
                marks.tokens[mark] = token;
                marks.spellings[mark] = *spelling;
            }
        }
    }
    return marks;
}

static bool can_fill(const struct marks *marks)
{
    return marks->spellings[PREFIX] && marks->spellings[SUFFIX] && marks->spellings[MIDDLE];
}

struct path infill_template(const clinfer_model *model)
{
    struct marks marks = find_marks(model);
    if (!can_fill(&marks))
        return (struct path){""};
    return path_of(
        "{{ if .Suffix }}%s{{ .Prompt }}%s{{ .Suffix }}%s{{ else }}{{ .Prompt }}{{ end }}",
        marks.spellings[PREFIX], marks.spellings[SUFFIX], marks.spellings[MIDDLE]);
}

static void add_mark(struct completion *completion, clinfer_tokens *tokens,
                     const struct marks *marks, enum mark mark)
{
    prompt_append_ids(completion, tokens, &marks->tokens[mark], marks->spellings[mark] != NULL);
}

static void add_plain(struct completion *completion, clinfer_tokens *tokens, const char *text)
{
    prompt_append_text(completion, tokens, text, CLINFER_TOKENIZE_NO_BOS);
}

static void add_file_name(struct completion *completion, clinfer_tokens *tokens,
                          const struct marks *marks, const char *name)
{
    add_mark(completion, tokens, marks, SEPARATOR);
    add_plain(completion, tokens, marks->spellings[SEPARATOR] ? name : "\n");
    add_plain(completion, tokens, "\n");
}

/* As models learn whole repositories: each file after its name, and the one to fill last. */
static void add_files(struct completion *completion, clinfer_tokens *tokens,
                      const struct marks *marks, const json_t *files)
{
    if (!json_array_size(files))
        return;
    add_mark(completion, tokens, marks, REPOSITORY);
    add_plain(completion, tokens, marks->spellings[REPOSITORY] ? "project\n" : "");
    size_t size = 0;
    for (size_t i = 0; i < json_array_size(files) && completion_check_size(completion, size); i++) {
        const json_t *file = json_array_get(files, i);
        const char *name = json_text_at(file, "filename"), *text = json_text_at(file, "text");
        if (!json_is_string(json_object_get(file, "text")))
            refuse_field(&completion->exchange->refusal, "input_extra",
                         "must give each file a text");
        add_file_name(completion, tokens, marks, *name ? name : "other");
        add_plain(completion, tokens, text);
        size += strlen(name) + strlen(text);
    }
    add_file_name(completion, tokens, marks, "current");
}

static void add_last(struct completion *completion, clinfer_tokens *prompt,
                     const clinfer_tokens *tokens, size_t count)
{
    if (count)
        prompt_append_ids(completion, prompt, tokens->ids + tokens->count - count, count);
}

void infill_add_prompt(struct completion *completion, const struct infill *infill)
{
    const struct language *language = completion->exchange->language;
    clinfer_generation_options *options = &completion->job.options;
    struct marks marks = find_marks(language->runner->model);
    if (!can_fill(&marks))
        refuse_field(&completion->exchange->refusal, infill->field,
                     "needs a model with tokens for filling in the middle, such as Qwen2.5-Coder");
    clinfer_tokens *prompt = completion_add_prompt(completion);
    if (!prompt)
        return;
    clinfer_tokens files = {0}, prefix = {0}, suffix = {0};
    add_files(completion, &files, &marks, infill->files);
    add_plain(completion, &prefix, infill->prefix);
    add_plain(completion, &prefix, infill->middle ? infill->middle : "");
    add_plain(completion, &suffix, infill->suffix);

    /* The answer has up to half the context. Of the rest, the suffix is sure of a quarter. */
    size_t context = language->context, first = language->runner->info->first_token >= 0;
    size_t answer = options->max_tokens ? size_min(options->max_tokens, context / 2) : context / 4;
    size_t room = size_less(context - answer, first + MIDDLE + 1);
    size_t before = size_min(prefix.count, room - size_min(suffix.count, room / 4));
    size_t after = size_min(suffix.count, room - before);
    prompt_append_ids(completion, prompt, &language->runner->info->first_token, first);
    add_last(completion, prompt, &files, size_min(files.count, room - before - after));
    add_mark(completion, prompt, &marks, PREFIX);
    add_last(completion, prompt, &prefix, before);
    add_mark(completion, prompt, &marks, SUFFIX);
    prompt_append_ids(completion, prompt, suffix.ids, after);
    add_mark(completion, prompt, &marks, MIDDLE);
    clinfer_tokens_free(&files);
    clinfer_tokens_free(&prefix);
    clinfer_tokens_free(&suffix);

    options->continues_text = true;
    for (size_t mark = 0; mark < MARK_COUNT; mark++)
        if (marks.spellings[mark] && options->stop_count < COUNT_OF(completion->stops))
            completion->stops[options->stop_count++] = marks.spellings[mark];
}
