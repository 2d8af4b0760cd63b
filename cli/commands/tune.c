#include "api/tools.h"
#include "cli/commands/commands.h"
#include "cli/commands/measured_speech.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"
#include "cli/support/runner.h"

struct tune {
    struct runner runner;
    struct measured_speech speech;
    struct text_list searches;
    float seconds;
    bool json, reset;

    json_t *devices; /* NULL once out of memory */
    size_t measured; /* searches in which something worked */
    uint64_t launches, clblast_calls;
};

#define FIELD(member) OPTION_FIELD(struct tune, member)

static const struct option_row rows[] = {
    {"--time", "SECONDS", "about how long to search on each device (default 120)", FIELD(seconds),
     .minimum = 1, .maximum = 86400},
    {"--search", "NAME",
     "only one_row, eight_rows, batch, clblast, gemm, gemm_or_clblast or fused_or_clblast; may be "
     "repeated",
     FIELD(searches)},
    {"--reset", NULL, "delete the device's tuning, and so return to the defaults", FIELD(reset)},
    {"--json", NULL, "print the results as JSON", FIELD(json)},
    {0},
};

static const struct usage usage = {
    .command = "tune",
    .synopsis = "[-m MODEL] [OPTION]...",
    .description = "Finds the kernel shapes and CLBlast parameters that are fastest on a device, "
                   "for later runs.\nIt times one layer of MODEL, or of a 7B model in q4_0.",
    .example = "clinfer tune\n"
               "clinfer tune -m model.gguf --platform rusticl --time 300",
};

static json_t *last_device(const struct tune *tune)
{
    return json_array_get(tune->devices, json_array_size(tune->devices) - 1);
}

static void begin_device(void *user, const clinfer_tuned_device *device)
{
    struct tune *tune = user;
    json_append(&tune->devices,
                json_pack("{s:s, s:o, s:s, s:o, s:[]}", "platform", device->platform, "device",
                          json_from_text(device->name), "kernels", device->kernels, "file",
                          json_from_text(device->file), "searches"));
    if (tune->reset)
        return;
    report_note("tuning the %s kernels of %s (%s)", device->kernels, device->name,
                device->platform);
    if (!tune->json)
        printf("%-17s%-25s%10s%10s%7s%7s%10s  %s\n", "search", "layer", "before", "after", "gain",
               "tried", "rejected", "choice");
}

static void show_progress(void *user, const char *search, double fraction)
{
    (void)user;
    progress_show("tuning", fraction, search);
}

static void print_time(double seconds)
{
    if (seconds <= 0)
        printf("%10s", "-");
    else if (seconds < 1e-3)
        printf("%7.1f us", seconds * 1e6);
    else
        printf("%7.2f ms", seconds * 1e3);
}

static void print_result(const clinfer_search_result *result)
{
    char layer[80];
    snprintf(layer, sizeof layer, "%s %zux%zux%zu", result->type, result->rows, result->width,
             result->feed_width);
    printf("%-17s%-25s", result->name, layer);
    print_time(result->before);
    print_time(result->after);
    if (result->before > 0)
        printf("%6.2fx", result->before / result->after);
    else
        printf("%7s", "-");
    printf("%7zu%10zu  %s\n", result->tried, result->rejected, result->choice);
    report_flush();
}

static json_t *seconds_json(double seconds)
{
    return seconds > 0 ? json_real(seconds) : json_null();
}

static void add_result(void *user, const clinfer_search_result *result)
{
    struct tune *tune = user;
    progress_clear();
    tune->measured += result->after > 0;
    tune->launches += result->launches;
    tune->clblast_calls += result->clblast_calls;
    if (!tune->json)
        print_result(result);
    if (result->problem[0])
        report_warning("%s: %s", result->name, result->problem);
    json_t *search = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:o, s:o, s:b, s:s, s:I, s:I, s:o}", "name", result->name,
        "type", result->type, "rows", (json_int_t)result->rows, "width", (json_int_t)result->width,
        "feed_width", (json_int_t)result->feed_width, "before_seconds",
        seconds_json(result->before), "after_seconds", seconds_json(result->after), "changed",
        result->changed, "choice", result->choice, "tried", (json_int_t)result->tried, "rejected",
        (json_int_t)result->rejected, "problem", json_from_text(result->problem));
    if (json_array_append_new(json_object_get(last_device(tune), "searches"), search) != 0)
        json_append(&tune->devices, NULL);
}

static const char *text_of(const json_t *device, const char *key, const char *otherwise)
{
    return device ? json_string_value(json_object_get(device, key)) : otherwise;
}

static int conclude(const struct tune *tune)
{
    if (!tune->devices)
        return report_no_memory();
    const json_t *first = json_array_get(tune->devices, 0);
    if (first && !tune->reset && !tune->measured) {
        report_failure(EXIT_FAILED, "tune", "no kernel that was tried works on this device");
        report_hint("run `clinfer doctor`");
        return EXIT_FAILED;
    }
    for (size_t index = 0; index < json_array_size(tune->devices); index++) {
        const json_t *device = json_array_get(tune->devices, index);
        if (tune->reset)
            report_note("%s is back to its defaults", text_of(device, "device", NULL));
        else
            report_note("saved in %s", text_of(device, "file", NULL));
    }
    if (!tune->json)
        return EXIT_DONE;
    const clinfer_report report = {.platform = text_of(first, "platform", "cpu"),
                                   .device = text_of(first, "device", "CPU"),
                                   .device_ops = tune->launches,
                                   .clblast_calls = tune->clblast_calls,
                                   .launches = tune->launches};
    return json_print_with_backend(json_pack("{s:O}", "devices", tune->devices), &report);
}

static int prepare(struct tune *tune)
{
    struct runner *runner = &tune->runner;
    struct source *source = &runner->source;
    if (!source->model && !source->repository && !source->repository_file &&
        !tune->speech.random_size)
        return device_flags_apply(&runner->devices);
    int status = measured_speech_load(&tune->speech, source, &usage);
    if (status)
        return status;
    return tune->speech.model ? device_flags_apply(&runner->devices) : runner_load(runner);
}

static int run_tuner(struct tune *tune)
{
    clinfer_tune_options options = {
        .devices = &tune->runner.devices,
        .model = tune->runner.model,
        .speech_model = tune->speech.model,
        .searches = tune->searches.items,
        .search_count = tune->searches.count,
        .seconds = tune->seconds,
        .reset = tune->reset,
        .device = begin_device,
        .progress = show_progress,
        .result = add_result,
        .user = tune,
    };
    clinfer_error error;
    int status = report_status(clinfer_tools_tune(&options, &error), &error);
    return status ? status : conclude(tune);
}

int command_tune(int count, char **arguments)
{
    struct tune tune = {.seconds = 120};
    struct option_group groups[] = {{"Searching", rows, &tune},
                                    {"Model", source_rows, &tune.runner.source},
                                    {NULL, measured_speech_rows, &tune.speech},
                                    DEVICE_GROUP(&tune.runner.devices),
                                    {0}};
    options_parse(&usage, groups, count, arguments);
    tune.devices = json_array();
    int status = prepare(&tune);
    if (!status)
        status = run_tuner(&tune);
    json_decref(tune.devices);
    clinfer_speech_model_free(tune.speech.model);
    runner_free(&tune.runner);
    return status;
}
