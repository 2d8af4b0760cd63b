#include "cli/commands/commands.h"
#include "cli/commands/encoding.h"
#include "cli/support/report.h"

#include <limits.h>
#include <stdlib.h>

struct classify {
    struct encoding encoding;
    size_t top;
};

static const struct option_row rows[] = {
    {"--pair", "TEXT", "a second text for each text, as a cross-encoder takes",
     OPTION_FIELD(struct classify, encoding.pair)},
    {"--pair-file", "FILE", "second texts, one on each line: for each text, or all for one",
     OPTION_FIELD(struct classify, encoding.pair_file)},
    {"-k --top-k", "N", "labels to print for each input (default 5; 0 for all)",
     OPTION_FIELD(struct classify, top)},
    {0},
};

static const struct usage usage = {
    .command = "classify",
    .synopsis = "-m MODEL (-p TEXT | -f FILE | --image FILE...) [OPTION]...",
    .description =
        "Gives the likeliest labels of texts (BERT, DistilBERT) or images (ResNet, ViT).",
    .example = "clinfer classify -hf microsoft/resnet-50 --image cat.jpg\n"
               "clinfer classify -hf distilbert/distilbert-base-uncased-finetuned-sst-2-english -p "
               "\"Lovely!\"\n"
               "clinfer classify -hf cross-encoder/ms-marco-MiniLM-L6-v2 -p \"Why?\" --pair-file "
               "answers.txt",
    .max_operands = INT_MAX,
};

struct ranked {
    const char *label;
    float score;
    size_t index;
};

static int best_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void append_labels(json_t **results, const struct ranked *ranked, size_t count,
                          const char *image)
{
    json_t *labels = json_array();
    for (size_t i = 0; i < count && labels; i++)
        json_append(&labels, json_pack("{s:o, s:f}", "label", json_from_text(ranked[i].label),
                                       "score", (double)ranked[i].score));
    json_append(results, json_pack("{s:o*, s:o}", "image", image ? json_from_text(image) : NULL,
                                   "labels", labels));
}

static int take_scores(struct encoding *encoding, const float *scores, const char *image)
{
    size_t width = encoding->info->width, top = ((struct classify *)encoding)->top;
    struct ranked *ranked = calloc(width, sizeof *ranked);
    if (!ranked)
        return report_no_memory();
    for (size_t i = 0; i < width; i++)
        ranked[i] = (struct ranked){encoding->info->labels[i], scores[i], i};
    qsort(ranked, width, sizeof *ranked, best_first);
    top = top && top < width ? top : width;
    if (encoding->json) {
        append_labels(&encoding->results, ranked, top, image);
    } else if (encoding->count == 1) {
        for (size_t i = 0; i < top; i++)
            terminal_printf(stdout, "%.5f\t%s\n", (double)ranked[i].score, ranked[i].label);
    } else {
        terminal_printf(stdout, "%s%s", image ? image : "", image ? "\t" : "");
        for (size_t i = 0; i < top; i++)
            terminal_printf(stdout, "%.5f\t%s%c", (double)ranked[i].score, ranked[i].label,
                            i + 1 < top ? '\t' : '\n');
    }
    free(ranked);
    return EXIT_DONE;
}

static json_t *describe_labels(json_t *results)
{
    return json_pack("{s:O, s:O}", "labels", json_object_get(json_array_get(results, 0), "labels"),
                     "results", results);
}

int command_classify(int count, char **arguments)
{
    struct classify classify = {
        .encoding = {.options.task = CLINFER_ENCODER_CLASSIFY,
                     .prompt_is_one_text = true,
                     .take = take_scores,
                     .describe = describe_labels},
        .top = 5,
    };
    return encoding_run(&classify.encoding, &usage, rows, &classify, count, arguments);
}
