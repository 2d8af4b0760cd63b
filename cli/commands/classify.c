#include "cli/commands/commands.h"
#include "cli/commands/encoding.h"
#include "cli/support/ranking.h"
#include "cli/support/report.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct classify {
    struct encoding encoding;
    size_t top;
    char **labels; /* and their texts, in one allocation */
};

static const char *option_labels(const struct option_row *row, const char *text, void *field)
{
    (void)row;
    struct classify *classify = field;
    size_t count = 1, size = strlen(text) + 1;
    for (const char *comma = text; (comma = strchr(comma, ',')); comma++)
        count++;
    free(classify->labels);
    char **labels = classify->labels = malloc(count * sizeof *labels + size);
    if (!labels)
        return "fewer labels";
    char *rest = memcpy(labels + count, text, size);
    for (size_t i = 0; i < count; i++) {
        labels[i] = rest + strspn(rest, " ");
        char *end = labels[i] + strcspn(labels[i], ",");
        rest = end + 1;
        while (end > labels[i] && end[-1] == ' ')
            end--;
        *end = '\0';
        if (end == labels[i])
            return "labels that are not empty, with commas between them";
    }
    classify->encoding.zero_shot.labels = (const char *const *)labels;
    classify->encoding.zero_shot.label_count = count;
    return NULL;
}

static const struct option_row rows[] = {
    {"--pair", "TEXT", "a second text for each text, as a cross-encoder takes",
     OPTION_FIELD(struct classify, encoding.pair)},
    {"--pair-file", "FILE", "second texts, one on each line: for each text, or all for one",
     OPTION_FIELD(struct classify, encoding.pair_file)},
    {"--labels", "A,B,...", "labels of your own, for an NLI model to choose among (zero-shot)",
     .parse = option_labels},
    {"--hypothesis", "TEXT", "what a label claims of a text (default: This example is {}.)",
     OPTION_FIELD(struct classify, encoding.zero_shot.hypothesis)},
    {"--multi-label", NULL, "judge each of those labels alone",
     OPTION_FIELD(struct classify, encoding.zero_shot.multi_label)},
    {"-k --top-k", "N", "labels to print for each input (default 5; 0 for all)",
     OPTION_FIELD(struct classify, top)},
    {0},
};

static const struct usage usage = {
    .command = "classify",
    .synopsis = "-m MODEL (-p TEXT | -f FILE | --image FILE...) [OPTION]...",
    .description = "Gives the likeliest labels of texts or images.",
    .example = "clinfer classify -hf microsoft/resnet-50 --image cat.jpg\n"
               "clinfer classify -hf distilbert/distilbert-base-uncased-finetuned-sst-2-english -p "
               "\"Lovely!\"\n"
               "clinfer classify -hf facebook/bart-large-mnli --labels travel,food,work -f "
               "notes.txt",
    .max_operands = INT_MAX,
};

static void append_labels(json_t **results, const char *const *names, const struct ranked *ranked,
                          size_t count, const char *image)
{
    json_t *labels = json_array();
    for (size_t i = 0; i < count && labels; i++)
        json_append(&labels,
                    json_pack("{s:o, s:f}", "label", json_from_text(names[ranked[i].index]),
                              "score", (double)ranked[i].score));
    json_append(results, json_pack("{s:o*, s:o}", "image", image ? json_from_text(image) : NULL,
                                   "labels", labels));
}

static int take_scores(struct encoding *encoding, const float *scores, const char *image)
{
    size_t width = encoding->width, top = ((struct classify *)encoding)->top;
    const char *const *names =
        encoding->zero_shot.labels ? encoding->zero_shot.labels : encoding->info->labels;
    struct ranked *ranked = rank_scores(scores, width);
    if (!ranked)
        return report_no_memory();
    top = top && top < width ? top : width;
    if (encoding->json) {
        append_labels(&encoding->results, names, ranked, top, image);
    } else if (encoding->count == 1) {
        for (size_t i = 0; i < top; i++)
            terminal_printf(stdout, "%.5f\t%s\n", (double)ranked[i].score, names[ranked[i].index]);
    } else {
        terminal_printf(stdout, "%s%s", image ? image : "", image ? "\t" : "");
        for (size_t i = 0; i < top; i++)
            terminal_printf(stdout, "%.5f\t%s%c", (double)ranked[i].score, names[ranked[i].index],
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
        .encoding = {.model.options.task = CLINFER_ENCODER_CLASSIFY,
                     .prompt_is_one_text = true,
                     .take = take_scores,
                     .describe = describe_labels},
        .top = 5,
    };
    int status = encoding_run(&classify.encoding, &usage, rows, &classify, count, arguments);
    free(classify.labels);
    return status;
}
