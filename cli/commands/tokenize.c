#include "cli/commands/commands.h"
#include "cli/support/json.h"
#include "cli/support/prompt.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <clinfer/model.h>

#include <stdlib.h>

struct tokenize_settings {
    const char *prompt, *file;
    bool no_bos, no_parse_special;
};

#define FIELD(member) OPTION_FIELD(struct tokenize_settings, member)

static const struct option_row rows[] = {
    {"-p --prompt", "TEXT", "the text; text that is piped in follows it", FIELD(prompt)},
    {"-f --file", "FILE", "read the text from a file (default: standard input)", FIELD(file)},
    {"--no-bos", NULL, "leave out the BOS token that the model starts a text with", FIELD(no_bos)},
    {"--no-parse-special", NULL, "treat spellings such as <|im_end|> as ordinary text",
     FIELD(no_parse_special)},
    {"--json --ids", NULL, "accepted for scripts; the output is always JSON",
     .parse = option_ignored},
    {0},
};

static const struct usage usage = {
    .command = "tokenize",
    .synopsis = "-m MODEL (-p TEXT | -f FILE | stdin) [OPTION]...",
    .description = "Prints a text's token ids as a JSON array. Loads no weights and no device.",
    .example = "clinfer tokenize -m model.gguf -p \"Hello, world\"",
};

static int print_tokens(const char *path, const struct bytes *text, unsigned flags)
{
    clinfer_model_options options = {
        .size = sizeof options,
        .vocabulary_only = true,
        .log = report_log,
    };
    clinfer_model *model;
    clinfer_tokens tokens = {0};
    clinfer_error error;
    clinfer_status result = clinfer_model_load(path, &options, &model, &error);
    if (result == CLINFER_OK)
        result = clinfer_model_tokenize(model, text->data, text->size, flags, &tokens, &error);
    int status = report_status(result, &error);
    if (!status)
        status = json_print(json_from_ids(tokens.ids, tokens.count));
    clinfer_tokens_free(&tokens);
    clinfer_model_free(model);
    return status;
}

int command_tokenize(int count, char **arguments)
{
    struct tokenize_settings settings = {0};
    struct source source = {.kind = CLINFER_SOURCE_LANGUAGE};
    struct option_group groups[] = {
        {"Text", rows, &settings}, {"Model", source_rows, &source}, {0}};
    options_parse(&usage, groups, count, arguments);

    struct bytes text = {0};
    int status = source_check(&source, &usage);
    if (!status)
        status = prompt_read(&usage, settings.prompt, settings.file, 0, &text);
    if (!status)
        status = prompt_add_piped(0, &text);
    if (!status)
        status = source_resolve(&source, true);
    if (!status)
        status =
            print_tokens(source.path, &text,
                         (settings.no_bos ? CLINFER_TOKENIZE_NO_BOS : 0U) |
                             (settings.no_parse_special ? 0U : CLINFER_TOKENIZE_PARSE_SPECIAL));
    free(source.path);
    free(text.data);
    return piped_finish(status);
}
