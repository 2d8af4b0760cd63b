#include "api/tools.h"
#include "cli/commands/commands.h"
#include "cli/commands/measured_speech.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"
#include "cli/support/runner.h"

struct tune {
    clinfer_tool tool;
    struct runner runner;
    struct measured_speech speech;
    struct text_list searches;
    float seconds;
    bool json, reset;

    size_t measured; /* searches in which something worked */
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

static void begin_device(clinfer_tool *tool, const json_t *device)
{
    const struct tune *tune = (struct tune *)tool;
    if (tune->reset)
        return;
    report_note("tuning the %s kernels of %s (%s)", json_text_at(device, "kernels"),
                json_text_at(device, "device"), json_text_at(device, "platform"));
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

static void print_result(const json_t *search)
{
    double before = json_number_at(search, "before_seconds"),
           after = json_number_at(search, "after_seconds");
    char layer[80];
    snprintf(layer, sizeof layer, "%s %.0fx%.0fx%.0f", json_text_at(search, "type"),
             json_number_at(search, "rows"), json_number_at(search, "width"),
             json_number_at(search, "feed_width"));
    printf("%-17s%-25s", json_text_at(search, "name"), layer);
    print_time(before);
    print_time(after);
    if (before > 0)
        printf("%6.2fx", before / after);
    else
        printf("%7s", "-");
    printf("%7.0f%10.0f  %s\n", json_number_at(search, "tried"), json_number_at(search, "rejected"),
           json_text_at(search, "choice"));
    report_flush();
}

static void take_result(clinfer_tool *tool, const json_t *search)
{
    struct tune *tune = (struct tune *)tool;
    progress_clear();
    tune->measured += json_number_at(search, "after_seconds") > 0;
    if (!tune->json)
        print_result(search);
    if (*json_text_at(search, "problem"))
        report_warning("%s: %s", json_text_at(search, "name"), json_text_at(search, "problem"));
}

static int conclude(const struct tune *tune)
{
    if (!tune->tool.results)
        return report_no_memory();
    const json_t *first = json_array_get(tune->tool.results, 0);
    if (first && !tune->reset && !tune->measured) {
        report_failure(EXIT_FAILED, "tune", "no kernel that was tried works on this device");
        report_hint("run `clinfer doctor`");
        return EXIT_FAILED;
    }
    for (size_t index = 0; index < json_array_size(tune->tool.results); index++) {
        const json_t *device = json_array_get(tune->tool.results, index);
        if (tune->reset)
            report_note("%s is back to its defaults", json_text_at(device, "device"));
        else
            report_note("saved in %s", json_text_at(device, "file"));
    }
    if (!tune->json)
        return EXIT_DONE;
    const clinfer_report report = {.platform = first ? json_text_at(first, "platform") : "cpu",
                                   .device = first ? json_text_at(first, "device") : "CPU",
                                   .device_ops = tune->tool.launches,
                                   .clblast_calls = tune->tool.clblast_calls,
                                   .launches = tune->tool.launches};
    return json_print_with_backend(json_pack("{s:O}", "devices", tune->tool.results), &report);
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
    tune->tool = (clinfer_tool){&tune->runner.devices, tune->searches.items,   tune->searches.count,
                                tune->seconds,         show_progress,          begin_device,
                                take_result,           .results = json_array()};
    int status = REPORT_CALL(clinfer_tools_tune, &tune->tool, tune->runner.model,
                             tune->speech.model, tune->reset);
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

    int status = prepare(&tune);
    if (!status)
        status = run_tuner(&tune);
    json_decref(tune.tool.results);
    clinfer_speech_model_free(tune.speech.model);
    runner_free(&tune.runner);
    return status;
}
