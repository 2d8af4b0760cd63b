#include "cli/commands/encoding.h"

#include "base/clock.h"
#include "cli/commands/encoding_texts.h"
#include "cli/support/piped.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <clinfer/files.h>

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_BATCH 256
#define USUAL_IMAGE_BATCH 8

#define FIELD(member) OPTION_FIELD(struct encoding, member)

static const struct option_row input_rows[] = {
    {"-p --prompt", "TEXT", "the text; lines that are piped in follow it", FIELD(prompt)},
    {"-f --file", "FILE", "a text on each line (default: standard input)", FIELD(file)},
    {"--truncate", NULL, "cut texts that are longer than the model takes, instead of refusing them",
     FIELD(truncate)},
    {"--image", "FILE...", "images: PNG, JPEG, WebP and others; - is standard input",
     FIELD(images)},
    {"-b --batch-size", "N", "the most inputs to take at once (default: 256 texts or 8 images)",
     FIELD(batch), .minimum = 1, .maximum = MAX_BATCH},
    {"--json", NULL, "print the results and the backend's report as JSON", FIELD(json)},
    {0},
};

struct job {
    struct encoding *encoding;
    clinfer_encoder *encoder;
    char **operands; /* more images */
    struct text_source texts, pairs;
    struct text_cursor next_text, next_pair;
    size_t done, cut;
    float *values;
    json_t *seconds; /* of each batch */
};

static const char *image_path(const struct job *job, size_t index)
{
    const struct text_list *named = &job->encoding->images;
    return index < named->count ? named->items[index] : job->operands[index - named->count];
}

static int read_image(const char *path, clinfer_encoder_image *image)
{
    struct bytes file;
    int status = input_read_bytes(path, &file);
    const clinfer_image_options options = {.size = sizeof options, .name = path};
    if (!status)
        status = REPORT_CALL(clinfer_image_decode, file.data, file.size, &options, image);
    free(file.data);
    return status;
}

static int run_images(struct job *job, size_t count)
{
    clinfer_encoder_image images[MAX_BATCH] = {0};
    int status = EXIT_DONE;
    for (size_t i = 0; i < count && !status; i++)
        status = read_image(image_path(job, job->done + i), &images[i]);
    double start = clock_seconds();
    if (!status)
        status = REPORT_CALL(clinfer_encoder_run_images, job->encoder, images, count, job->values);
    json_append(&job->seconds, json_real(clock_seconds() - start));
    for (size_t i = 0; i < count; i++)
        clinfer_image_free(&images[i]);
    return status;
}

/* Takes the next inputs, and returns the options to run them with. */
static clinfer_encoder_text_options
take_texts(struct job *job, size_t count, clinfer_encoder_text *texts, clinfer_encoder_text *pairs)
{
    for (size_t i = 0; i < count; i++) {
        texts[i] = text_source_next(&job->texts, &job->next_text);
        if (job->pairs.count)
            pairs[i] = text_source_next(&job->pairs, &job->next_pair);
    }
    clinfer_encoder_text_options options = job->encoding->zero_shot;
    options.size = sizeof options;
    options.pairs = job->pairs.count ? pairs : NULL;
    options.truncate = job->encoding->truncate ? SIZE_MAX : 0;
    return options;
}

/* So that a bad line is refused before anything is printed. */
static int check_texts(struct job *job)
{
    clinfer_error error;
    clinfer_encoder_text text, pair;
    clinfer_encoder_text_options options = take_texts(job, 0, &text, &pair);
    clinfer_status status =
        clinfer_encoder_check_texts(job->encoder, NULL, 0, &options, NULL, &error);
    bool by_pair = job->pairs.count > job->texts.count;
    const struct text_cursor *place = by_pair ? &job->next_pair : &job->next_text;
    for (size_t i = 0; i < job->encoding->count && status == CLINFER_OK; i++) {
        size_t tokens = 0;
        take_texts(job, 1, &text, &pair);
        status = clinfer_encoder_check_texts(job->encoder, &text, 1, &options, &tokens, &error);
        job->cut += tokens > job->encoding->info->max_tokens;
        if (status != CLINFER_OK)
            snprintf(error.what, sizeof error.what, "%.400s: line %zu",
                     (by_pair ? &job->pairs : &job->texts)->origins[place->part], place->line);
    }
    job->next_text = job->next_pair = (struct text_cursor){0};
    return report_status(status, &error);
}

static int run_texts(struct job *job, size_t count)
{
    clinfer_encoder_text texts[MAX_BATCH], pairs[MAX_BATCH];
    clinfer_encoder_text_options options = take_texts(job, count, texts, pairs);
    clinfer_error error;
    double start = clock_seconds();
    clinfer_status status = clinfer_encoder_run_texts_with(job->encoder, texts, count, &options,
                                                           job->values, NULL, &error);
    json_append(&job->seconds, json_real(clock_seconds() - start));
    return report_status(status, &error);
}

static int run_all(struct job *job)
{
    struct encoding *encoding = job->encoding;
    const clinfer_encoder_info *info = encoding->info;
    bool images = encoding->images.count > 0;
    size_t batch = encoding->batch ? encoding->batch : images ? USUAL_IMAGE_BATCH : MAX_BATCH;
    job->values = calloc(batch * encoding->width, sizeof *job->values);
    int status = job->values ? EXIT_DONE : report_no_memory();
    while (job->done < encoding->count && !status && report_flush()) {
        size_t count = encoding->count - job->done < batch ? encoding->count - job->done : batch;
        if (job->done)
            progress_show("encoding", (double)job->done / (double)encoding->count, NULL);
        status = images ? run_images(job, count) : run_texts(job, count);
        progress_clear();
        for (size_t i = 0; i < count && !status; i++, job->done++)
            status = encoding->take(encoding, job->values + i * encoding->width,
                                    images ? image_path(job, job->done) : NULL);
    }
    if (job->cut)
        report_warning(
            "%zu of %zu texts had more than the model's %zu tokens, and the rest was cut", job->cut,
            encoding->count, info->max_tokens);
    if (status || !encoding->json)
        return status;
    return json_print_with_backend(json_merge(encoding->describe(encoding->results),
                                              json_pack("{s:O}", "batch_seconds", job->seconds)),
                                   clinfer_encoder_report(job->encoder));
}

static int read_texts(struct job *job, const struct usage *usage)
{
    struct encoding *encoding = job->encoding;
    const char *file = encoding->file;
    if (encoding->prompt && file)
        return options_refuse(usage, "-p and -f", "give only one of them");
    if (encoding->pair && encoding->pair_file)
        return options_refuse(usage, "--pair and --pair-file", "give only one of them");
    if (!encoding->prompt && !file && isatty(STDIN_FILENO))
        return options_refuse(usage, "no text", "give -p TEXT or -f FILE, or pipe it in");
    job->texts.is_one_text = encoding->prompt_is_one_text;
    job->texts.takes_piped = true;
    job->pairs.is_one_text = true;
    int status = encoding->pair || encoding->pair_file
                     ? text_source_read(&job->pairs, "--pair", encoding->pair, encoding->pair_file)
                     : EXIT_DONE;
    if (status)
        return status;
    if (!file && !encoding->prompt)
        file = "-";
    status = text_source_read(&job->texts, "-p", encoding->prompt, file);
    size_t texts = job->texts.count, pairs = job->pairs.count;
    encoding->count = MAX(texts, pairs);
    if (!status && texts > 1 && pairs > 1 && texts != pairs)
        return report_failure(EXIT_USAGE, input_origin(encoding->pair_file),
                              "it has %zu lines for %zu texts; give one for each", pairs, texts);
    return status;
}

static int read_inputs(struct job *job, const struct usage *usage, int operands)
{
    struct encoding *encoding = job->encoding;
    if (!encoding->zero_shot.label_count &&
        (encoding->zero_shot.hypothesis || encoding->zero_shot.multi_label))
        return options_refuse(usage, "no labels", "--hypothesis and --multi-label need --labels");
    if (encoding->images.count && encoding->zero_shot.label_count)
        return options_refuse(usage, "--labels", "they are for texts, not images");
    if (encoding->images.count) {
        encoding->count = encoding->images.count + (size_t)operands;
        return encoding->prompt || encoding->file || encoding->pair || encoding->pair_file
                   ? options_refuse(usage, "--image", "give either images or texts")
                   : EXIT_DONE;
    }
    if (operands)
        return options_refuse(usage, *job->operands,
                              "put -p before a text, or --image before images");
    return read_texts(job, usage);
}

static int load(struct job *job)
{
    struct encoding *encoding = job->encoding;
    int status = encoder_model_load(&encoding->model);
    if (status)
        return status;
    job->encoder = encoding->model.encoder;
    encoding->info = clinfer_encoder_get_info(job->encoder);
    size_t labels = encoding->zero_shot.label_count;
    encoding->width = labels ? labels : encoding->info->width;
    return EXIT_DONE;
}

int encoding_run(struct encoding *encoding, const struct usage *usage,
                 const struct option_row *rows, void *settings, int count, char **arguments)
{
    const struct option_group groups[] = {
        ENCODER_MODEL_GROUPS(&encoding->model),
        {"Input and output", input_rows, encoding},
        {NULL, rows, settings},
        DEVICE_GROUP(&encoding->model.devices),
        {0},
    };
    int operands = options_parse(usage, groups, count, arguments);
    struct job job = {.encoding = encoding, .operands = arguments, .seconds = json_array()};
    encoding->results = json_array();
    int status = source_check(&encoding->model.source, usage);
    if (!status)
        status = read_inputs(&job, usage, operands);
    if (!status)
        status = load(&job);
    if (!status && job.texts.count)
        status = check_texts(&job);
    if (!status)
        status = run_all(&job);
    json_decref(encoding->results);
    json_decref(job.seconds);
    encoder_model_free(&encoding->model);
    free(job.values);
    text_source_free(&job.texts);
    text_source_free(&job.pairs);
    return piped_finish(status);
}
