#include "base/utf8.h"
#include "cli/commands/commands.h"
#include "cli/commands/encoder_model.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/prompt.h"
#include "cli/support/report.h"

#include <stdlib.h>

struct extract {
    const char *prompt, *file, *question;
    clinfer_encoder_span_options options;
    bool json;
};

#define FIELD(member) OPTION_FIELD(struct extract, member)

static const struct option_row rows[] = {
    {"-p --prompt", "TEXT", "the text; text that is piped in follows it", FIELD(prompt)},
    {"-f --file", "FILE", "read the text from a file (default: standard input)", FIELD(file)},
    {"-q --question", "TEXT", "find the answer to this, instead of entities", FIELD(question)},
    {"-k --top-k", "N", "answers to print (default 1)", FIELD(options.max_answers), .minimum = 1,
     .maximum = 100},
    {"--max-answer-tokens", "N", "the length of an answer (default 30)",
     FIELD(options.max_answer_tokens), .minimum = 1},
    {"--json", NULL, "print the results and the backend's report as JSON", FIELD(json)},
    {0},
};

static const struct usage usage = {
    .command = "extract",
    .synopsis = "-m MODEL (-p TEXT | -f FILE | stdin) [-q QUESTION] [OPTION]...",
    .description = "Prints the named entities of a text, or its words that answer a question.",
    .example = "clinfer extract -hf dslim/bert-base-NER -f letter.txt\n"
               "clinfer extract -hf distilbert/distilbert-base-cased-distilled-squad -f letter.txt "
               "-q \"Who?\"",
};

struct place {
    size_t byte, character;
};

/* From the last place, since entities come in order. */
static size_t character_at(struct text_view text, struct place *place, size_t byte)
{
    if (byte < place->byte)
        *place = (struct place){0};
    place->character += utf8_count(view_slice(text, place->byte, byte));
    place->byte = byte;
    return place->character;
}

static bool is_break(char character)
{
    return character == '\t' || character == '\r' || character == '\n';
}

/* A result keeps to its line and its column. */
static void print_words(struct text_view words)
{
    for (size_t start = 0, end = 0; start < words.size; start = end) {
        while (end < words.size && !is_break(words.data[end]))
            end++;
        fputs(start ? " " : "", stdout);
        terminal_write(stdout, words.data + start, end - start);
        while (end < words.size && is_break(words.data[end]))
            end++;
    }
    putchar('\n');
}

static int print_spans(const struct extract *extract, clinfer_encoder *encoder,
                       struct text_view text, const clinfer_encoder_span *spans, size_t count)
{
    json_t *results = extract->json ? json_array() : NULL;
    struct place place = {0};
    for (const clinfer_encoder_span *span = spans; count--; span++) {
        struct text_view words = view_slice(text, span->start, span->end);
        size_t start = character_at(text, &place, span->start);
        size_t end = character_at(text, &place, span->end);
        if (extract->json) {
            json_append(&results, json_pack("{s:o, s:o*, s:f, s:I, s:I}", "text",
                                            json_from_bytes(words.data, words.size), "label",
                                            span->label ? json_from_text(span->label) : NULL,
                                            "score", (double)span->score, "start",
                                            (json_int_t)start, "end", (json_int_t)end));
            continue;
        }
        terminal_printf(stdout, "%.5f\t%zu\t%zu\t%s%s", (double)span->score, start, end,
                        span->label ? span->label : "", span->label ? "\t" : "");
        print_words(words);
    }
    if (!extract->json)
        return EXIT_DONE;
    return json_print_with_backend(
        json_pack("{s:o}", extract->question ? "answers" : "entities", results),
        clinfer_encoder_report(encoder));
}

static int find(const struct extract *extract, clinfer_encoder *encoder, const struct bytes *text,
                const struct bytes *question)
{
    const clinfer_encoder_text given = {text->data, text->size},
                               asked = {question->data, question->size};
    clinfer_encoder_span_options options = extract->options;
    options.size = sizeof options;
    options.questions = extract->question ? &asked : NULL;
    const clinfer_encoder_span *spans;
    size_t count;
    int status =
        REPORT_CALL(clinfer_encoder_find_spans, encoder, &given, 1, &options, &spans, &count);
    return status ? status : print_spans(extract, encoder, view_of_bytes(text), spans, count);
}

int command_extract(int count, char **arguments)
{
    struct extract extract = {0};
    struct encoder_model model = {0};
    const struct option_group groups[] = {
        ENCODER_MODEL_GROUPS(&model),
        {"Input and output", rows, &extract},
        DEVICE_GROUP(&model.devices),
        {0},
    };
    options_parse(&usage, groups, count, arguments);
    model.options.task = extract.question ? CLINFER_ENCODER_ANSWER : CLINFER_ENCODER_FIND_ENTITIES;
    struct bytes text = {0}, question = {0};
    int status = source_check(&model.source, &usage);
    if (!status && !extract.question &&
        (extract.options.max_answers || extract.options.max_answer_tokens))
        status = options_refuse(&usage, "no question", "-k and --max-answer-tokens need -q TEXT");
    if (!status && extract.question)
        status = input_read_typed("-q", extract.question, INPUT_PLAIN_TEXT, &question);
    if (!status && extract.question && !question.size)
        status = report_failure(EXIT_USAGE, "-q", "the input is empty");
    /* Line ends stay as they are, so that the offsets are those of the user's text. */
    if (!status)
        status = prompt_read(&usage, extract.prompt, extract.file, 0, &text);
    if (!status)
        status = prompt_add_piped(0, &text);
    if (!status)
        status = encoder_model_load(&model);
    if (!status)
        status = find(&extract, model.encoder, &text, &question);
    encoder_model_free(&model);
    free(text.data);
    free(question.data);
    return piped_finish(status);
}
