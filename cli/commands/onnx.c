/* Runs any ONNX model on arrays from files. */
#include "base/clock.h"
#include "base/path.h"
#include "cli/commands/commands.h"
#include "cli/support/device_flags.h"
#include "cli/support/json.h"
#include "cli/support/output.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <clinfer/files.h>

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_STEM 200

struct onnx_settings {
    struct text_list inputs;
    const char *folder;
    unsigned long seed;
    int repetitions;
    bool overwrite, describe, json;
};

#define FIELD(member) OPTION_FIELD(struct onnx_settings, member)

static const struct option_row model_rows[] = {
    {"-m --model", "MODEL", "an .onnx file, or hf:OWNER/REPO/FILE.onnx",
     OPTION_FIELD(struct source, model)},
    {0},
};

static const struct option_row rows[] = {
    {"-i --input", "[NAME=]FILE", "an .npy or .pb tensor; unnamed ones fill the inputs in order",
     FIELD(inputs)},
    {"-o --output-dir", "DIR", "where each output is written, as NAME.npy", FIELD(folder)},
    {"--overwrite", NULL, "replace .npy files of those names", FIELD(overwrite)},
    {"--describe", NULL, "list the model's inputs and outputs instead of running it",
     FIELD(describe)},
    {"-s --seed", "N", "for random operators (default 0)", FIELD(seed)},
    {"-r --repetitions", "N", "run N more times, and report how long that takes",
     FIELD(repetitions), .maximum = 1e6},
    {"--json", NULL, "print the outputs' shapes and files and the backend's report as JSON",
     FIELD(json)},
    {0},
};

static const struct usage usage = {
    .command = "onnx",
    .synopsis = "-m MODEL [--input [NAME=]FILE]... --output-dir DIR [OPTION]...",
    .description = "Runs an ONNX model on NumPy or ONNX tensors. Arguments without an option are "
                   "inputs too.",
    .example = "clinfer onnx -m resnet.onnx --input pixel_values=cat.npy --output-dir out\n"
               "clinfer onnx -m resnet.onnx --describe",
    .max_operands = 4096,
};

struct job {
    struct onnx_settings settings;
    clinfer_network *network;
    const clinfer_network_info *info;
    clinfer_array *inputs;
    clinfer_array_file **files;
    size_t input_count;
    const clinfer_array *outputs;
    struct path *paths;           /* of each output */
    double seconds, mean_seconds; /* of the repetitions, or else of the only run */
};

static json_t *array_json(const clinfer_array *array)
{
    json_t *sizes = array->rank < 0 ? json_null() : json_array();
    for (int32_t axis = 0; axis < array->rank; axis++)
        json_append(&sizes, json_integer(array->sizes[axis]));
    return json_pack("{s:o, s:s, s:o}", "name", json_from_text(array->name), "type",
                     clinfer_element_name(array->element), "shape", sizes);
}

static json_t *arrays_json(const clinfer_array *arrays, size_t count, const struct path *paths)
{
    json_t *list = json_array();
    for (size_t index = 0; index < count; index++) {
        json_t *item = array_json(&arrays[index]);
        if (paths)
            json_object_set_new(item, "file", json_from_text(paths[index].text));
        json_append(&list, item);
    }
    return list;
}

static void print_array(const char *before, const char *name, const clinfer_array *array)
{
    terminal_printf(stdout, "%s%s: %s [%s", before, name, clinfer_element_name(array->element),
                    array->rank < 0 ? "..." : "");
    for (int32_t axis = 0; axis < array->rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        if (array->sizes[axis] < 0)
            putchar('?');
        else
            printf("%" PRId64, array->sizes[axis]);
    }
    puts("]");
}

static int describe(const struct job *job)
{
    const clinfer_network_info *info = job->info;
    if (job->settings.json)
        return json_print(json_pack("{s:o, s:o, s:I, s:I, s:I}", "inputs",
                                    arrays_json(info->inputs, info->input_count, NULL), "outputs",
                                    arrays_json(info->outputs, info->output_count, NULL), "opset",
                                    (json_int_t)info->opset, "nodes", (json_int_t)info->node_count,
                                    "weight_bytes", (json_int_t)info->weight_bytes));
    printf("opset %" PRId64 ", %zu nodes, %.1f MiB of weights\n", info->opset, info->node_count,
           (double)info->weight_bytes / (1 << 20));
    for (size_t index = 0; index < info->input_count; index++)
        print_array("input  ", info->inputs[index].name, &info->inputs[index]);
    for (size_t index = 0; index < info->output_count; index++)
        print_array("output ", info->outputs[index].name, &info->outputs[index]);
    return EXIT_DONE;
}

/* Both a name and a path may hold a '=', so what the model and the disk have decides. */
static int open_input(struct job *job, const char *argument)
{
    const char *name = NULL, *path = argument, *equals = strchr(argument, '=');
    for (size_t index = 0; index < job->info->input_count; index++) {
        const char *known = job->info->inputs[index].name;
        if (strncmp(argument, known, strlen(known)) == 0 && argument[strlen(known)] == '=') {
            name = known;
            path = argument + strlen(known) + 1;
        }
    }
    if (!name && equals && access(argument, F_OK) != 0) {
        report_failure(EXIT_USAGE, argument,
                       "the model has no input '%.*s', and there is no such file",
                       (int)(equals - argument), argument);
        report_hint("--describe lists the inputs");
        return EXIT_USAGE;
    }
    size_t index = job->input_count++;
    clinfer_error error;
    clinfer_status status =
        clinfer_array_open(path, &job->files[index], &job->inputs[index], &error);
    job->inputs[index].name = name;
    return status == CLINFER_OK ? output_protect(path) : report_status(status, &error);
}

static int open_inputs(struct job *job, char **operands, size_t operand_count)
{
    const struct text_list *listed = &job->settings.inputs;
    size_t count = listed->count + operand_count;
    job->inputs = calloc(count + 1, sizeof *job->inputs);
    job->files = calloc(count + 1, sizeof(clinfer_array_file *));
    if (!job->inputs || !job->files)
        return report_no_memory();
    int status = EXIT_DONE;
    for (size_t index = 0; index < count && !status; index++)
        status = open_input(job, index < listed->count ? listed->items[index]
                                                       : operands[index - listed->count]);
    return status;
}

static bool is_taken(const struct job *job, size_t output)
{
    for (size_t earlier = 0; earlier < output; earlier++) {
        if (strcmp(job->paths[earlier].text, job->paths[output].text) == 0)
            return true;
    }
    return false;
}

static struct output_rule rule_of(const struct job *job)
{
    return (struct output_rule){
        OUTPUT_NPY, job->settings.overwrite,
        "give another --output-dir; --overwrite replaces .npy files that are not inputs"};
}

/* A name comes from the model, so it must not lead out of the folder or onto another output. */
static int choose_paths(struct job *job)
{
    const char *folder = job->settings.folder;
    if (strlen(folder) > PATH_MAX - MAX_STEM - 32)
        return report_failure(EXIT_USAGE, "--output-dir", "%s", strerror(ENAMETOOLONG));
    job->paths = calloc(job->info->output_count, sizeof *job->paths);
    if (!job->paths)
        return report_no_memory();
    int status = EXIT_DONE;
    for (size_t output = 0; output < job->info->output_count && !status; output++) {
        char stem[MAX_STEM + 1];
        snprintf(stem, sizeof stem, "%s", job->info->outputs[output].name);
        for (char *letter = stem; *letter; letter++) {
            if (*letter == '/' || (unsigned char)*letter < ' ')
                *letter = '_';
        }
        job->paths[output] = path_of("%s/%s.npy", folder, stem);
        for (size_t number = output; is_taken(job, output); number++)
            job->paths[output] = path_of("%s/%s-%zu.npy", folder, stem, number);
        status = output_check(job->paths[output].text, rule_of(job));
    }
    return status;
}

static int run_network(struct job *job)
{
    clinfer_error error;
    clinfer_status status = CLINFER_OK;
    const clinfer_array *outputs = NULL;
    for (int run = 0; run <= job->settings.repetitions && status == CLINFER_OK; run++) {
        double start = clock_seconds();
        status = clinfer_network_run(job->network, job->inputs, job->input_count, &outputs, &error);
        double seconds = clock_seconds() - start;
        job->seconds = run <= 1 || seconds < job->seconds ? seconds : job->seconds;
        job->mean_seconds += (seconds - job->mean_seconds) / (run ? run : 1);
    }
    job->outputs = outputs;
    return report_status(status, &error);
}

static int write_outputs(struct job *job)
{
    if (!path_make_parents(job->paths[0].text, 0777))
        return report_failure(EXIT_USAGE, job->settings.folder, "%s", strerror(errno));
    size_t count = job->info->output_count;
    struct output *files = calloc(count, sizeof *files);
    if (!files)
        return report_no_memory();
    int status = EXIT_DONE;
    for (size_t index = 0; index < count && !status; index++) {
        status = output_open(job->paths[index].text, rule_of(job), &files[index]);
        if (!status)
            status = REPORT_CALL(clinfer_array_write, &job->outputs[index], files[index].stream);
        status = output_complete(&files[index], status);
    }
    for (size_t index = 0; index < count; index++)
        status = output_close(&files[index], status);
    free(files);
    return status;
}

static int print_results(struct job *job)
{
    size_t count = job->info->output_count;
    if (job->settings.json)
        return json_print_with_backend(
            json_pack("{s:o, s:f, s:f}", "outputs", arrays_json(job->outputs, count, job->paths),
                      "seconds", job->seconds, "mean_seconds", job->mean_seconds),
            clinfer_network_report(job->network));
    for (size_t index = 0; index < count; index++)
        print_array("", job->paths[index].text, &job->outputs[index]);
    if (job->settings.repetitions)
        report_note("a run took %.3f ms on average, and the fastest %.3f ms",
                    job->mean_seconds * 1e3, job->seconds * 1e3);
    return EXIT_DONE;
}

static int run_job(struct job *job, char **operands, size_t operand_count)
{
    int status = open_inputs(job, operands, operand_count);
    if (!status)
        status = choose_paths(job);
    if (!status)
        status = run_network(job);
    if (!job->outputs)
        return status;
    status = write_outputs(job);
    return status ? status : print_results(job);
}

static int load_network(struct job *job, const char *path, const clinfer_device_options *devices)
{
    clinfer_network_options options = {
        .size = sizeof options, .devices = devices, .seed = job->settings.seed};
    clinfer_error error;
    clinfer_status status = clinfer_network_load(path, &options, &job->network, &error);
    if (status == CLINFER_OK)
        job->info = clinfer_network_get_info(job->network);
    return report_status(status, &error);
}

int command_onnx(int count, char **arguments)
{
    struct job job = {0};
    struct source source = {.kind = CLINFER_SOURCE_NETWORK};
    clinfer_device_options devices = {0};
    struct option_group groups[] = {{"Model", model_rows, &source},
                                    {NULL, source_hub_rows, &source},
                                    {"Tensors", rows, &job.settings},
                                    DEVICE_GROUP(&devices),
                                    {0}};
    int operand_count = options_parse(&usage, groups, count, arguments);
    int status = source_check(&source, &usage);
    if (!status && !job.settings.describe && !(job.settings.folder && *job.settings.folder))
        status = options_refuse(&usage, "no folder for the outputs", "give --output-dir DIR");
    if (job.settings.describe) {
        devices = (clinfer_device_options){.platform = "cpu"};
        report_set_quiet(true);
    }
    if (!status)
        status = device_flags_apply(&devices);
    if (!status)
        status = source_resolve(&source, false);
    if (!status)
        status = load_network(&job, source.path, &devices);
    if (job.info)
        status = job.settings.describe ? describe(&job)
                                       : run_job(&job, arguments, (size_t)operand_count);
    for (size_t index = 0; index < job.input_count; index++)
        clinfer_array_close(job.files[index]);
    clinfer_network_free(job.network);
    free(job.files);
    free(job.inputs);
    free(job.paths);
    free(source.path);
    return status;
}
