#include "cli/commands/commands.h"
#include "cli/commands/encoding.h"
#include "cli/support/report.h"

#include <limits.h>

static const char *option_normalize(const struct option_row *row, const char *text, void *field)
{
    (void)text;
    *(int *)field = (int)row->minimum;
    return NULL;
}

#define NORMALIZE(value)                                                                           \
    OPTION_PARSED_BY(clinfer_encoder_options, normalize, option_normalize), .minimum = (value)

static const struct option_row rows[] = {
    {"--pooling", "HOW", "mean, cls, max or last (default: the model's, or mean)",
     OPTION_FIELD(clinfer_encoder_options, pooling)},
    {"--normalize", NULL, "scale each vector to length 1 (default: if the model says so)",
     NORMALIZE(1)},
    {"--no-normalize", NULL, "never do", NORMALIZE(-1)},
    {0},
};

static const struct usage usage = {
    .command = "embed",
    .synopsis = "-m MODEL (-p TEXT | -f FILE | --image FILE...) [OPTION]...",
    .description = "Prints a vector for each line of text, or for each image.",
    .example = "clinfer embed -hf sentence-transformers/all-MiniLM-L6-v2 -f sentences.txt --json",
    .max_operands = INT_MAX,
};

static int take_vector(struct encoding *encoding, const float *values, const char *image)
{
    (void)image;
    size_t width = encoding->info->width;
    if (encoding->json) {
        json_t *vector = json_array();
        for (size_t i = 0; i < width && vector; i++)
            json_append(&vector, json_real(values[i]));
        json_append(&encoding->results, vector);
        return encoding->results ? EXIT_DONE : report_no_memory();
    }
    for (size_t i = 0; i < width; i++)
        printf("%.9g%c", (double)values[i], i + 1 < width ? ' ' : '\n');
    return EXIT_DONE;
}

static json_t *describe_vectors(json_t *results)
{
    return json_pack("{s:O}", "embeddings", results);
}

int command_embed(int count, char **arguments)
{
    struct encoding encoding = {.take = take_vector, .describe = describe_vectors};
    return encoding_run(&encoding, &usage, rows, &encoding.model.options, count, arguments);
}
