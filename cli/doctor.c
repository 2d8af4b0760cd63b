#include "cli/commands.h"
#include "cli/doctor_report.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct settings {
    const char *save, *from, *explain;
    bool json;
    clinfer_device_options device;
};

static const struct usage usage = {
    .command = "doctor",
    .synopsis = "[--json] [--save FILE] [--from FILE] [--explain FILE]",
    .description = "Says what is wrong with this machine's OpenCL setup, and how to fix it.\n"
                   "It needs no root and changes nothing. It exits with 1 if it finds an error.",
    .example = "clinfer doctor\n"
               "clinfer doctor --from clinfo.txt\n"
               "darktable-cltest 2>&1 | clinfer doctor --explain -",
};

static const struct option_row rows[] = {
    {"--save", "FILE", "write the facts, without private names",
     OPTION_FIELD(struct settings, save)},
    {"--from", "FILE", "judge saved facts, or clinfo's output (-: stdin)",
     OPTION_FIELD(struct settings, from)},
    {"--explain", "FILE", "explain the OpenCL errors in a log (-: stdin)",
     OPTION_FIELD(struct settings, explain)},
    {"--policy", "FILE", "policy file", OPTION_FIELD(struct settings, device.policy)},
    {"-v --verbose", NULL, "explain the info lines too",
     OPTION_FIELD(struct settings, device.verbose)},
    {"--json", NULL, "print JSON", OPTION_FIELD(struct settings, json)},
    {0},
};

static int examine_host(const struct settings *settings, clinfer_diagnosis **diagnosis)
{
    clinfer_error error;
    if (isatty(STDERR_FILENO))
        report_note("testing each driver; the first time, compiling can take a minute");
    clinfer_status status = clinfer_diagnosis_of_host(&settings->device, diagnosis, &error);
    if (status == CLINFER_OK)
        status = clinfer_environment_apply(&settings->device, &error);
    if (status == CLINFER_OK)
        status = clinfer_diagnosis_update(*diagnosis, &settings->device, &error);
    return report_status(status, &error);
}

static int examine_file(const struct settings *settings, clinfer_diagnosis **diagnosis)
{
    const char *path = settings->from ? settings->from : settings->explain;
    struct text text;
    clinfer_error error;
    int status = input_read_file(path, INPUT_PLAIN_TEXT, &text);
    if (status == EXIT_DONE && settings->from)
        status = report_status(
            clinfer_diagnosis_of_text(input_origin(path), text.data, text.size, diagnosis, &error),
            &error);
    else if (status == EXIT_DONE)
        status = report_status(clinfer_diagnosis_of_log(text.data, text.size, diagnosis, &error),
                               &error);
    free(text.data);
    return status;
}

static const struct output_rule snapshot_rule = {OUTPUT_SNAPSHOT, true,
                                                 "--save names the file to write; give a new name"};

static int save_snapshot(clinfer_diagnosis *diagnosis, const char *path)
{
    const char *json;
    clinfer_error error;
    int status = report_status(clinfer_diagnosis_snapshot(diagnosis, &json, &error), &error);
    if (status != EXIT_DONE)
        return status;
    struct output output;
    status = output_open(path, snapshot_rule, &output);
    if (status != EXIT_DONE)
        return status;
    fputs(json, output.stream);
    return output_close(&output, EXIT_DONE);
}

static int print_json(const clinfer_diagnosis *diagnosis)
{
    json_t *facts = json_array(), *findings = json_array();
    const clinfer_fact *fact;
    for (size_t i = 0; (fact = clinfer_diagnosis_fact(diagnosis, i)); i++)
        json_append(&facts, json_pack("{s:s, s:s}", "topic", fact->topic, "text", fact->text));
    const clinfer_finding *item;
    for (size_t i = 0; (item = clinfer_diagnosis_finding(diagnosis, i)); i++)
        json_append(&findings, json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "id", item->id,
                                         "severity", doctor_severity_name(item->severity),
                                         "summary", item->summary, "evidence", item->evidence,
                                         "consequence", item->consequence, "fix", item->fix));
    return json_print(json_pack("{s:o, s:o}", "findings", findings, "facts", facts));
}

static int print_result(const struct settings *settings, const clinfer_diagnosis *diagnosis)
{
    if (settings->save && output_is_standard(settings->save))
        return EXIT_DONE;
    if (settings->json)
        return print_json(diagnosis);
    if (settings->explain && !clinfer_diagnosis_finding(diagnosis, 0))
        puts("The log holds no OpenCL or CLBlast error that clinfer knows.");
    else
        doctor_print_report(diagnosis, settings->device.verbose || settings->explain);
    return EXIT_DONE;
}

int command_doctor(int count, char **arguments)
{
    struct settings settings = {.device.size = sizeof settings.device};
    options_parse(&usage, (struct option_group[]){{"Options", rows, &settings}, {0}}, count,
                  arguments);
    if (settings.explain && (settings.from || settings.save))
        return options_refuse(&usage, "--explain", "it cannot be combined with --from or --save");
    if (settings.from && output_protect(settings.from))
        return EXIT_FAILED;
    if (settings.save && output_check(settings.save, snapshot_rule))
        return EXIT_USAGE;
    clinfer_diagnosis *diagnosis = NULL;
    int status = settings.from || settings.explain ? examine_file(&settings, &diagnosis)
                                                   : examine_host(&settings, &diagnosis);
    if (status == EXIT_DONE)
        status = print_result(&settings, diagnosis);
    if (status == EXIT_DONE && settings.save)
        status = save_snapshot(diagnosis, settings.save);
    if (status == EXIT_DONE && doctor_count(diagnosis, CLINFER_SEVERITY_ERROR) > 0)
        status = EXIT_FAILED;
    clinfer_diagnosis_free(diagnosis);
    return status;
}
