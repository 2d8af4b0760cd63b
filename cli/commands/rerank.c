#include "cli/commands/commands.h"
#include "cli/commands/encoder_model.h"
#include "cli/commands/encoding_texts.h"
#include "cli/support/json.h"
#include "cli/support/piped.h"
#include "cli/support/progress.h"
#include "cli/support/ranking.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define BATCH_DOCUMENTS 256

struct rerank {
    const char *query, *file;
    size_t top;
    bool json;
};

#define FIELD(member) OPTION_FIELD(struct rerank, member)

static const struct option_row rows[] = {
    {"-p --prompt --query", "TEXT", "the query", FIELD(query)},
    {"-f --file", "FILE", "a document on each line (default: standard input)", FIELD(file)},
    {"-k --top-k --top-n", "N", "documents to print (default 0: all)", FIELD(top)},
    {"--json", NULL, "print the results and the backend's report as JSON", FIELD(json)},
    {0},
};

static const struct usage usage = {
    .command = "rerank",
    .synopsis = "-m MODEL -p QUERY (-f FILE | stdin) [OPTION]...",
    .description = "Prints documents with a cross-encoder's score for a query, best first.",
    .example = "clinfer rerank -hf cross-encoder/ms-marco-MiniLM-L6-v2 -p \"When is the ferry?\" "
               "-f passages.txt",
};

static int score_all(clinfer_encoder *encoder, const struct bytes *query,
                     const clinfer_encoder_text *documents, size_t count, float *scores)
{
    const clinfer_encoder_text asked = {query->data, query->size};
    int status = EXIT_DONE;
    for (size_t done = 0; done < count && !status; done += BATCH_DOCUMENTS) {
        if (done)
            progress_show("ranking", (double)done / (double)count, NULL);
        status = REPORT_CALL(clinfer_encoder_rank, encoder, &asked, documents + done,
                             MIN(count - done, BATCH_DOCUMENTS), NULL, scores + done, NULL);
    }
    progress_clear();
    return status;
}

static int print_ranking(const struct rerank *rerank, clinfer_encoder *encoder,
                         const clinfer_encoder_text *documents, const float *scores, size_t count)
{
    struct ranked *ranked = rank_scores(scores, count);
    if (!ranked)
        return report_no_memory();
    json_t *results = rerank->json ? json_array() : NULL;
    for (size_t i = 0; i < (rerank->top ? MIN(rerank->top, count) : count); i++) {
        if (rerank->json) {
            json_append(&results, json_pack("{s:I, s:f}", "index", (json_int_t)ranked[i].index,
                                            "score", (double)ranked[i].score));
            continue;
        }
        printf("%.5f\t", (double)ranked[i].score);
        terminal_write(stdout, documents[ranked[i].index].text, documents[ranked[i].index].size);
        putchar('\n');
    }
    free(ranked);
    return rerank->json ? json_print_with_backend(json_pack("{s:o}", "results", results),
                                                  clinfer_encoder_report(encoder))
                        : EXIT_DONE;
}

static int rank(const struct rerank *rerank, clinfer_encoder *encoder, const struct bytes *query,
                const struct text_source *lines)
{
    clinfer_encoder_text *documents = calloc(lines->count, sizeof *documents);
    float *scores = calloc(lines->count, sizeof *scores);
    int status = EXIT_FAILED;
    if (documents && scores) {
        struct text_cursor cursor = {0};
        for (size_t i = 0; i < lines->count; i++)
            documents[i] = text_source_next(lines, &cursor);
        status = score_all(encoder, query, documents, lines->count, scores);
        if (!status)
            status = print_ranking(rerank, encoder, documents, scores, lines->count);
    } else {
        report_no_memory();
    }
    free(documents);
    free(scores);
    return status;
}

int command_rerank(int count, char **arguments)
{
    struct rerank rerank = {0};
    struct encoder_model model = {.options.task = CLINFER_ENCODER_CLASSIFY};
    const struct option_group groups[] = {
        ENCODER_MODEL_GROUPS(&model),
        {"Input and output", rows, &rerank},
        DEVICE_GROUP(&model.devices),
        {0},
    };
    options_parse(&usage, groups, count, arguments);
    struct bytes query = {0};
    struct text_source lines = {.takes_piped = true};
    int status = source_check(&model.source, &usage);
    if (!status && !rerank.query)
        status = options_refuse(&usage, "no query", "give -p TEXT");
    if (!status && !rerank.file && isatty(STDIN_FILENO))
        status = options_refuse(&usage, "no documents", "give -f FILE, or pipe them in");
    if (!status)
        status = input_read_typed("-p", rerank.query, INPUT_PLAIN_TEXT, &query);
    if (!status && !query.size)
        status = report_failure(EXIT_USAGE, "-p", "the input is empty");
    if (!status)
        status = text_source_read(&lines, NULL, NULL, rerank.file ? rerank.file : "-");
    if (!status)
        status = encoder_model_load(&model);
    if (!status)
        status = rank(&rerank, model.encoder, &query, &lines);
    encoder_model_free(&model);
    text_source_free(&lines);
    free(query.data);
    return piped_finish(status);
}
