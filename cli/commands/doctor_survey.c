#include "cli/commands/doctor_survey.h"

#include "api/tools.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

struct survey {
    json_t *devices; /* NULL once out of memory */
    size_t faults;
};

static void begin_device(void *user, const clinfer_surveyed_device *device)
{
    struct survey *survey = user;
    report_note("checking and timing the kernels on %s (%s)", device->name, device->platform);
    json_append(&survey->devices,
                json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:b, s:s, s:o, s:[]}",
                          "platform", device->platform, "device", json_from_text(device->name),
                          "board", json_from_text(device->board), "chip",
                          json_from_text(device->chip), "driver", json_from_text(device->driver),
                          "version", json_from_text(device->version), "compute_units",
                          (json_int_t)device->compute_units, "memory", (json_int_t)device->memory,
                          "max_allocation", (json_int_t)device->max_allocation, "integrated",
                          device->integrated, "kernels", device->tier, "tuning",
                          json_from_text(device->tuning), "checks"));
}

static void show_progress(void *user, const char *label, double fraction)
{
    (void)user;
    report_debug("checking %s", label);
    progress_show("checking", fraction, label);
}

static json_t *measured(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static void add_check(void *user, const clinfer_surveyed_check *check)
{
    struct survey *survey = user;
    survey->faults += check->is_fault;
    json_t *row = json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:I, s:I, s:I, s:s, s:o, s:o, s:o}", "task",
        check->task, "subject", check->subject, "kernel", check->kernel, "tier", check->tier,
        "shape", check->shape, "verdict", check->verdict, "why", json_from_text(check->why), "rows",
        (json_int_t)check->rows, "width", (json_int_t)check->width, "outputs",
        (json_int_t)check->outputs, "unit", check->unit, "amount", measured(check->amount),
        "seconds", measured(check->seconds), "share", measured(check->share));
    json_t *device = json_array_get(survey->devices, json_array_size(survey->devices) - 1);
    if (json_array_append_new(json_object_get(device, "checks"), row) != 0)
        json_append(&survey->devices, NULL);
}

/* Under these keys are only our own words, which must survive a host that is called "gemm". */
static bool is_own_word(const char *key)
{
    static const char *const keys[] = {"id",      "severity", "topic",   "platform",
                                       "kernels", "task",     "subject", "kernel",
                                       "tier",    "shape",    "verdict", "unit"};
    for (size_t index = 0; index < sizeof keys / sizeof *keys; index++)
        if (strcmp(key, keys[index]) == 0)
            return true;
    return false;
}

static void collect_texts(json_t *value, json_t **texts)
{
    if (json_is_string(value))
        json_append(texts, json_incref(value));
    for (size_t index = 0; index < json_array_size(value); index++)
        collect_texts(json_array_get(value, index), texts);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!is_own_word(json_object_iter_key(at)))
            collect_texts(json_object_iter_value(at), texts);
}

static bool redact_texts(json_t *result)
{
    json_t *strings = json_array();
    collect_texts(result, &strings);
    size_t count = json_array_size(strings);
    const char **texts = count ? calloc(count, sizeof *texts) : NULL;
    for (size_t index = 0; texts && index < count; index++)
        texts[index] = json_string_value(json_array_get(strings, index));
    char *redacted = texts ? clinfer_tools_redact(texts, count) : NULL;
    const char *next = redacted;
    for (size_t index = 0; next && index < count; index++)
        next = json_string_set(json_array_get(strings, index), next) == 0 ? next + strlen(next) + 1
                                                                          : NULL;
    bool whole = next != NULL;
    free(redacted);
    free((void *)texts);
    json_decref(strings);
    return whole;
}

int doctor_survey(const struct survey_request *request, json_t **result)
{
    struct survey survey = {.devices = json_array()};
    const clinfer_survey_options options = {
        .devices = request->devices,
        .only = request->only->items,
        .only_count = request->only->count,
        .seconds = request->seconds,
        .device = begin_device,
        .progress = show_progress,
        .check = add_check,
        .user = &survey,
    };
    clinfer_error error;
    clinfer_status outcome = clinfer_tools_survey(&options, &error);
    progress_clear();
    int status = report_status(outcome, &error);
    json_t *only = json_array();
    for (size_t index = 0; index < request->only->count; index++)
        json_append(&only, json_from_text(request->only->items[index]));
    json_t *more = json_pack("{s:s, s:o, s:o}", "version", clinfer_version(), "only", only,
                             "devices", survey.devices);
    /* Without the device that was asked for, the findings are still worth reading. */
    bool is_whole = status == EXIT_DONE || status == EXIT_NO_DEVICE;
    if (is_whole && (json_object_update(*result, more) != 0 || !redact_texts(*result))) {
        status = report_no_memory();
        is_whole = false;
    }
    json_decref(more);
    if (!is_whole) {
        json_decref(*result);
        *result = NULL;
    }
    return status == EXIT_DONE && survey.faults ? EXIT_FAILED : status;
}
