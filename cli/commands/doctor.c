#include "base/clock.h"
#include "cli/commands/commands.h"
#include "cli/commands/doctor_report.h"
#include "cli/commands/doctor_survey.h"
#include "cli/support/device_flags.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/options.h"
#include "cli/support/output.h"
#include "cli/support/report.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Within two minutes, with time to stop a driver that is stuck. */
#define REPORT_SECONDS 115
/* The kernels get this much of it even if a driver hangs in the tests before them. */
#define LEAST_SHARE 0.25

struct settings {
    const char *save, *from, *explain, *service;
    const char *const *command; /* what follows "--", or NULL */
    int process;
    bool json, report;
    float seconds; /* 0 if not given */
    struct text_list only;
    clinfer_device_options device;
};

static const struct usage usage = {
    .command = "doctor",
    .synopsis = "[--report | --from FILE | --explain FILE] [OPTION]... [-- COMMAND...]",
    .description =
        "Says what is wrong with this machine's OpenCL setup, and how to fix it.\n"
        "It needs no root and changes nothing. It exits with 1 if it finds an error.\n"
        "It runs COMMAND, and tells how that program's OpenCL differs from this shell's.\n"
        "With -v it explains the info lines too.",
    .example = "clinfer doctor\n"
               "clinfer doctor --report > report.md\n"
               "clinfer doctor -- darktable-cltest\n"
               "clinfer doctor --from clinfo.txt\n"
               "darktable-cltest 2>&1 | clinfer doctor --explain -",
};

static const struct option_row rows[] = {
    {"--save", "FILE", "write the facts, without private names",
     OPTION_FIELD(struct settings, save)},
    {"--from", "FILE", "judge saved facts, or any pasted text (-: stdin)",
     OPTION_FIELD(struct settings, from)},
    {"--explain", "FILE", "the same for a log from this machine",
     OPTION_FIELD(struct settings, explain)},
    {"--pid", "N", "compare a running process with this shell",
     OPTION_FIELD(struct settings, process), .minimum = 1, .maximum = INT_MAX},
    {"--service", "UNIT", "the same for a systemd unit", OPTION_FIELD(struct settings, service)},
    {"--json", NULL, "print JSON", OPTION_FIELD(struct settings, json)},
    {0},
};

static const struct option_row report_rows[] = {
    {"--report", NULL, "check and time every kernel, and print Markdown without private names",
     OPTION_FIELD(struct settings, report)},
    {"--time", "SECONDS", "when to stop, and list what was not reached (default 115)",
     OPTION_FIELD(struct settings, seconds), .minimum = 1, .maximum = 86400},
    {"--only", "TEXT", "only the checks that it names, such as q4_k or prefill; may be repeated",
     OPTION_FIELD(struct settings, only)},
    {0},
};

static clinfer_status examine_program(const struct settings *settings, clinfer_diagnosis *diagnosis,
                                      clinfer_error *error)
{
    if (settings->process)
        return clinfer_diagnosis_add_process(diagnosis, settings->process, error);
    if (settings->service)
        return clinfer_diagnosis_add_service(diagnosis, settings->service, error);
    if (!settings->command)
        return CLINFER_OK;
    /* Ctrl-C ends only the program, so one that never exits is examined too. */
    struct sigaction before;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    clinfer_status status =
        clinfer_diagnosis_add_command(diagnosis, settings->command, STDERR_FILENO, error);
    sigaction(SIGINT, &before, NULL);
    return status;
}

static int examine_host(const struct settings *settings, clinfer_diagnosis **diagnosis)
{
    clinfer_error error;
    if (isatty(STDERR_FILENO))
        report_note("testing each driver; the first time, compiling can take a minute");
    clinfer_status status = clinfer_diagnosis_of_host(&settings->device, diagnosis, &error);
    if (status == CLINFER_OK)
        status = examine_program(settings, *diagnosis, &error);
    if (status == CLINFER_OK)
        status = clinfer_environment_apply(&settings->device, &error);
    if (status == CLINFER_OK)
        status = clinfer_diagnosis_update(*diagnosis, &settings->device, &error);
    return report_status(status, &error);
}

static int examine_file(const struct settings *settings, clinfer_diagnosis **diagnosis)
{
    const char *path = settings->from ? settings->from : settings->explain;
    struct bytes text;
    int status = input_read_file(path, INPUT_PLAIN_TEXT, &text);
    if (status == EXIT_DONE && settings->from)
        status = REPORT_CALL(clinfer_diagnosis_of_text, input_origin(path), text.data, text.size,
                             diagnosis);
    else if (status == EXIT_DONE)
        status = REPORT_CALL(clinfer_diagnosis_of_log, text.data, text.size, diagnosis);
    free(text.data);
    return status;
}

static const struct output_rule snapshot_rule = {OUTPUT_SNAPSHOT, true,
                                                 "--save names the file to write; give a new name"};

static int save_snapshot(clinfer_diagnosis *diagnosis, const char *path)
{
    const char *json;
    int status = REPORT_CALL(clinfer_diagnosis_snapshot, diagnosis, &json);
    if (status != EXIT_DONE)
        return status;
    struct output output;
    status = output_open(path, snapshot_rule, &output);
    if (status != EXIT_DONE)
        return status;
    fputs(json, output.stream);
    return output_close(&output, EXIT_DONE);
}

static int print_result(const struct settings *settings, const clinfer_diagnosis *diagnosis)
{
    if (settings->save && output_is_standard(settings->save))
        return EXIT_DONE;
    if (settings->json)
        return json_print(doctor_json(diagnosis));
    if (settings->explain && !clinfer_diagnosis_finding(diagnosis, 0) &&
        !clinfer_diagnosis_fact(diagnosis, 0))
        puts("The log holds no OpenCL or CLBlast error that clinfer knows.");
    else
        doctor_print_report(diagnosis, settings->device.verbose || settings->explain);
    return EXIT_DONE;
}

/* `spent` is the time that the diagnosis took. */
static int print_survey(const struct settings *settings, const clinfer_diagnosis *diagnosis,
                        double spent)
{
    double all = settings->seconds > 0 ? settings->seconds : REPORT_SECONDS;
    double least = all * LEAST_SHARE, left = all - spent;
    clinfer_device_options devices = settings->device;
    devices.log = report_log;
    report_set_verbose(devices.verbose);

    json_t *result = doctor_json(diagnosis);
    int status = doctor_survey(&devices, &settings->only, left > least ? left : least, &result);
    if (result && settings->json)
        return json_print(result) == EXIT_DONE ? status : EXIT_FAILED;
    if (result)
        doctor_print_markdown(result);
    json_decref(result);
    return status;
}

static int check_report_options(const struct settings *settings)
{
    if (settings->report && (settings->from || settings->explain))
        return options_refuse(
            &usage, "--report",
            "it tests this machine, so it cannot be combined with --from or --explain");
    if (settings->report && settings->save && output_is_standard(settings->save))
        return options_refuse(&usage, "--save", "stdout is for the report; name a file");
    if (!settings->report && (settings->seconds > 0 || settings->only.count))
        return options_refuse(&usage, settings->only.count ? "--only" : "--time",
                              "it needs --report");
    return EXIT_DONE;
}

static int check_subject(const struct settings *settings)
{
    const char *program = settings->command ? "--" : settings->process ? "--pid" : "--service";
    int programs = !!settings->command + !!settings->process + !!settings->service;
    if (settings->command && !settings->command[0])
        return options_refuse(&usage, "--", "a command must follow it");
    if (programs + (settings->from || settings->explain) > 1)
        return options_refuse(&usage, program,
                              "give only one of --from, --explain, --pid, --service and a command");
    return EXIT_DONE;
}

int command_doctor(int count, char **arguments)
{
    struct settings settings = {.device.size = sizeof settings.device};
    double start = clock_seconds();
    struct option_group groups[] = {{"Options", rows, &settings},
                                    {"For a bug report", report_rows, &settings},
                                    DEVICE_GROUP(&settings.device),
                                    {0}};
    int own = 0;
    while (own < count && strcmp(arguments[own], "--") != 0)
        own++;
    settings.command = own < count ? (const char *const *)arguments + own + 1 : NULL;
    options_parse(&usage, groups, own, arguments);
    if (check_report_options(&settings) != EXIT_DONE || check_subject(&settings) != EXIT_DONE)
        return EXIT_USAGE;
    if (settings.explain && (settings.from || settings.save))
        return options_refuse(&usage, "--explain", "it cannot be combined with --from or --save");
    if (settings.from && output_protect(settings.from))
        return EXIT_FAILED;
    if (settings.save && output_check(settings.save, snapshot_rule))
        return EXIT_USAGE;
    clinfer_diagnosis *diagnosis = NULL;
    int status = settings.from || settings.explain ? examine_file(&settings, &diagnosis)
                                                   : examine_host(&settings, &diagnosis);
    if (status == EXIT_DONE && !settings.report)
        status = print_result(&settings, diagnosis);
    if (status == EXIT_DONE && settings.save)
        status = save_snapshot(diagnosis, settings.save);
    if (status == EXIT_DONE && settings.report)
        status = print_survey(&settings, diagnosis, clock_seconds() - start);
    if (status == EXIT_DONE && doctor_count(diagnosis, CLINFER_SEVERITY_ERROR) > 0)
        status = EXIT_FAILED;
    clinfer_diagnosis_free(diagnosis);
    return status;
}
