#include "cli/encoding.h"

#include "cli/image/image.h"
#include "cli/input.h"
#include "cli/progress.h"
#include "cli/report.h"

#include <clinfer/files.h>

#include <stdlib.h>
#include <string.h>

#define MAX_BATCH 256
#define USUAL_IMAGE_BATCH 8

#define FIELD(member) OPTION_FIELD(struct encoding, member)

static const struct option_row model_rows[] = {
    {"-m --model", "MODEL", "a Hugging Face folder, an ONNX export in one, or hf:OWNER/REPO[/FILE]",
     FIELD(source.model)},
    {0},
};

static const struct option_row input_rows[] = {
    {"-p --prompt", "TEXT", "the text", FIELD(prompt)},
    {"-f --file", "FILE", "a text on each line (default: standard input)", FIELD(file)},
    {"--image", "FILE...", "PNG or JPEG images; - is standard input", FIELD(images)},
    {"-b --batch-size", "N", "the most inputs to take at once (default: 256 texts or 8 images)",
     FIELD(batch), .minimum = 1, .maximum = MAX_BATCH},
    {"--json", NULL, "print the results and the backend's report as JSON", FIELD(json)},
    {0},
};

struct job {
    struct encoding *encoding;
    clinfer_encoder *encoder;
    char **operands; /* more images */
    struct text text;
    size_t used, done, cut;
    bool splits;
    float *values;
    json_t *seconds; /* of each batch */
};

static const char *image_path(const struct job *job, size_t index)
{
    const struct text_list *named = &job->encoding->images;
    return index < named->count ? named->items[index] : job->operands[index - named->count];
}

static int read_image(const char *path, struct image *image)
{
    struct text file;
    clinfer_error error;
    int status = input_read_bytes(path, &file);
    if (!status && !image_decode((const uint8_t *)file.data, file.size, image))
        status = clinfer_file_explain(path, file.data, file.size, "an image", &error)
                     ? report_failure(EXIT_USAGE, path, "%s", error.why)
                     : report_failure(EXIT_USAGE, path, "%s", image->problem);
    free(file.data);
    return status;
}

static int run_images(struct job *job, size_t count)
{
    clinfer_encoder_image images[MAX_BATCH] = {0};
    int status = EXIT_DONE;
    for (size_t i = 0; i < count && !status; i++) {
        struct image image = {0};
        status = read_image(image_path(job, job->done + i), &image);
        images[i] = (clinfer_encoder_image){image.pixels, image.width, image.height};
    }
    clinfer_error error;
    double start = seconds_now();
    if (!status)
        status = report_status(
            clinfer_encoder_run_images(job->encoder, images, count, job->values, &error), &error);
    json_append(&job->seconds, json_real(seconds_now() - start));
    for (size_t i = 0; i < count; i++)
        free((void *)images[i].pixels);
    return status;
}

static int run_texts(struct job *job, size_t count)
{
    clinfer_encoder_text texts[MAX_BATCH];
    size_t tokens[MAX_BATCH] = {0};
    for (size_t i = 0; i < count; i++) {
        const char *line = job->text.data + job->used;
        texts[i] = (clinfer_encoder_text){line, strcspn(line, job->splits ? "\n" : "")};
        job->used += texts[i].size + 1;
    }
    clinfer_error error;
    double start = seconds_now();
    clinfer_status status =
        clinfer_encoder_run_texts(job->encoder, texts, count, job->values, tokens, &error);
    json_append(&job->seconds, json_real(seconds_now() - start));
    for (size_t i = 0; i < count; i++)
        job->cut += tokens[i] > job->encoding->info->max_tokens;
    return report_status(status, &error);
}

static int run_all(struct job *job)
{
    struct encoding *encoding = job->encoding;
    const clinfer_encoder_info *info = encoding->info;
    bool images = encoding->images.count > 0;
    size_t batch = encoding->batch ? encoding->batch : images ? USUAL_IMAGE_BATCH : MAX_BATCH;
    job->values = calloc(batch * info->width, sizeof *job->values);
    int status = job->values ? EXIT_DONE : report_no_memory();
    while (job->done < encoding->count && !status && report_flush()) {
        size_t count = encoding->count - job->done < batch ? encoding->count - job->done : batch;
        if (job->done)
            progress_show("encoding", (double)job->done / (double)encoding->count, NULL);
        status = images ? run_images(job, count) : run_texts(job, count);
        progress_clear();
        for (size_t i = 0; i < count && !status; i++, job->done++)
            status = encoding->take(encoding, job->values + i * info->width,
                                    images ? image_path(job, job->done) : NULL);
    }
    if (job->cut)
        report_warning(
            "%zu of %zu texts had more than the model's %zu tokens, and the rest was cut", job->cut,
            encoding->count, info->max_tokens);
    if (status || !encoding->json)
        return status;
    json_t *result = encoding->describe(encoding->results);
    if (json_object_set(result, "batch_seconds", job->seconds) == 0)
        return json_print_with_backend(result, clinfer_encoder_report(job->encoder));
    json_decref(result);
    return report_no_memory();
}

static int read_inputs(struct job *job, const struct usage *usage, int operands)
{
    struct encoding *encoding = job->encoding;
    if (encoding->images.count) {
        encoding->count = encoding->images.count + (size_t)operands;
        return encoding->prompt || encoding->file
                   ? options_refuse(usage, "--image", "give either images or texts")
                   : EXIT_DONE;
    }
    if (operands)
        return options_refuse(usage, *job->operands,
                              "put -p before a text, or --image before images");
    int status = input_read(usage, encoding->prompt, encoding->file,
                            INPUT_DROP_BOM | INPUT_PLAIN_TEXT, &job->text);
    if (status)
        return status;
    job->splits = !encoding->prompt || !encoding->prompt_is_one_text;
    encoding->count = encoding->prompt || job->text.size;
    for (size_t i = 0; job->splits && i + 1 < job->text.size; i++)
        encoding->count += job->text.data[i] == '\n';
    return encoding->count ? EXIT_DONE
                           : report_failure(EXIT_USAGE, "no text", "the input is empty");
}

static int load(struct job *job)
{
    struct encoding *encoding = job->encoding;
    encoding->options.size = sizeof encoding->options;
    encoding->options.devices = &encoding->devices;
    clinfer_error error;
    int status = device_flags_apply(&encoding->devices);
    if (!status)
        status = source_resolve(&encoding->source, false);
    if (!status)
        status = report_status(
            clinfer_encoder_load(encoding->source.path, &encoding->options, &job->encoder, &error),
            &error);
    if (!status)
        encoding->info = clinfer_encoder_get_info(job->encoder);
    return status;
}

int encoding_run(struct encoding *encoding, const struct usage *usage,
                 const struct option_row *rows, void *settings, int count, char **arguments)
{
    const struct option_group groups[] = {
        {"Model", model_rows, encoding},
        {NULL, source_hub_rows, &encoding->source},
        {"Input and output", input_rows, encoding},
        {NULL, rows, settings},
        DEVICE_GROUP(&encoding->devices),
        {0},
    };
    int operands = options_parse(usage, groups, count, arguments);
    struct job job = {.encoding = encoding, .operands = arguments, .seconds = json_array()};
    encoding->source.kind = MODEL_ENCODER;
    encoding->results = json_array();
    int status = source_check(&encoding->source, usage);
    if (!status)
        status = read_inputs(&job, usage, operands);
    if (!status)
        status = load(&job);
    if (!status)
        status = run_all(&job);
    json_decref(encoding->results);
    json_decref(job.seconds);
    clinfer_encoder_free(job.encoder);
    free(job.values);
    free(job.text.data);
    free(encoding->source.path);
    return status;
}
