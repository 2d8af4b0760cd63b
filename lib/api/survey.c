/* The library's side of `clinfer doctor --report`. */
#include "backend/opencl/trial/survey.h"

#include "api/settings.h"
#include "api/tool_results.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "doctor/redact.h"

#include <stdio.h>

#define MAX_TUNING_BYTES (64 * KIB)

/* As in a tuning file, but without the zeros that fill a recipe. */
static void describe_shape(const struct recipe *recipe, char *text, size_t size)
{
    size_t count = COUNT_OF(recipe->numbers), length = 0;
    while (count && recipe->numbers[count - 1] == 0)
        count--;
    for (size_t index = 0; index < count && length < size; index++)
        length += (size_t)snprintf(text + length, size - length, "%s%u", index ? "," : "",
                                   recipe->numbers[index]);
}

static const char *unit_of(const struct check *check)
{
    if (check->task == TASK_LIMIT && check->gauge != GAUGE_PEAK)
        return check->gauge == GAUGE_BANDWIDTH ? "bytes" : "launches";
    return check->task == TASK_DECODING ? "bytes" : "operations";
}

static void add_result(void *user, const struct survey_result *result)
{
    static const char *const verdicts[] = {[SURVEY_UNREACHED] = "not reached",
                                           [SURVEY_ABSENT] = "absent",
                                           [SURVEY_PASSED] = "passed",
                                           [SURVEY_WRONG] = "wrong",
                                           [SURVEY_FAILED] = "failed",
                                           [SURVEY_CRASHED] = "crashed",
                                           [SURVEY_HUNG] = "hung"};

    const struct check *check = result->check;
    char shape[128] = "";
    describe_shape(&check->recipe, shape, sizeof shape);
    json_t *row =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:I, s:I, s:I, s:s, s:o, s:o, s:o}", "task",
                  task_name(check->task), "subject", check->subject, "kernel", check_kernel(check),
                  "tier", tier_name(recipe_tier(&check->recipe)), "shape", shape, "verdict",
                  verdicts[result->verdict], "why", json_from_text(result->why), "rows",
                  (json_int_t)check->sizes[0], "width", (json_int_t)check->sizes[1], "outputs",
                  (json_int_t)check->sizes[2], "unit", unit_of(check), "amount",
                  json_from_measure(result->amount), "seconds", json_from_measure(result->seconds),
                  "share", json_from_measure(result->share));
    tool_add_result(user, "checks", row);
}

static void add_device(clinfer_tool *tool, const struct target *target)
{
    const struct device *device = target->device;
    char path[PATH_MAX];
    struct bytes tuning = {0};
    bool tuned = target->tuning && tuning_path(device, path, NULL) == CLINFER_OK &&
                 file_read(path, MAX_TUNING_BYTES, &tuning, NULL) == CLINFER_OK;
    json_t *described = json_pack(
        "{s:s, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:b, s:s, s:o, s:[]}", "platform",
        driver_id(device->driver), "device", json_from_text(device->name), "board",
        json_from_text(device->board), "chip", json_from_text(device->gfx), "driver",
        json_from_text(device->driver_version), "version", json_from_text(device->version),
        "compute_units", (json_int_t)device->compute_units, "memory",
        (json_int_t)device_memory(device), "max_allocation", (json_int_t)device->max_allocation,
        "integrated", device->integrated, "kernels",
        tier_name(recipe_tier(&(struct recipe){
            .dot = target->dot, .halves = target->halves, .matrix = target->matrix})),
        "tuning", json_from_text(tuned && tuning.data ? tuning.data : ""), "checks");
    tool_add_device(tool, described);
    bytes_free(&tuning);
}

static clinfer_status survey_device(clinfer_tool *tool, const struct device_settings *settings,
                                    const struct device *device, double deadline,
                                    clinfer_error *error)
{
    struct tuning tuning;
    struct target target = target_for(device, settings->tier);
    target.tuning = tuning_load(device, &settings->logger, &tuning) ? &tuning : NULL;
    const struct survey_options survey = {
        .target = target,
        .memory_limit = settings->memory_limit,
        .only = tool->only,
        .only_count = tool->only_count,
        .deadline = deadline,
        .logger = &settings->logger,
        .progress = tool->on_progress,
        .finished = add_result,
        .user = tool,
    };
    add_device(tool, &survey.target);
    return survey_run(&survey, error);
}

/* Its owner is the likeliest to send a report, and the rows say which kernels it gets wrong. */
static const struct device *first_miscomputing(const struct selection *selection)
{
    for (size_t index = 0; index < selection->candidate_count && selection->fell_back; index++) {
        const struct candidate *candidate = &selection->candidates[index];
        if (candidate->tested && candidate->test.outcome == SELFTEST_WRONG)
            return candidate->device;
    }
    return NULL;
}

clinfer_status clinfer_tools_survey(clinfer_tool *tool, clinfer_error *error)
{
    double deadline = clock_seconds() + tool->seconds;

    struct device_settings settings;
    struct inventory inventory = {0};
    struct selection selection = {0};
    clinfer_status status = settings_read(tool->devices, &settings, error);
    if (status == CLINFER_OK)
        status = settings_select(&settings, false, &inventory, &selection, error);
    size_t count = selection.spread ? selection.chosen_count : size_min(selection.chosen_count, 1);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++) {
        double now = clock_seconds();
        status = survey_device(tool, &settings, selection.chosen[index]->device,
                               now + (deadline - now) / (double)(count - index), error);
    }
    const struct device *suspect = count == 0 ? first_miscomputing(&selection) : NULL;
    if (status == CLINFER_OK && suspect)
        status = survey_device(tool, &settings, suspect, deadline, error);
    selection_free(&selection);
    inventory_free(&inventory);
    settings_free(&settings);
    return status;
}

/* Under these keys are only our own words, which must survive a host that is called "gemm". */
#define OWN_WORDS "id severity topic platform kernels task subject kernel tier shape verdict unit"

/* Unless it `replaces`, it only learns the names that the texts give away. */
static bool redact_texts(json_t *value, struct identity *identity, bool replaces)
{
    struct bytes clean = {0};
    if (json_is_string(value))
        redact(json_string_value(value), identity, &clean);
    bool whole =
        !clean.failed && (!clean.data || !replaces || json_string_set(value, clean.data) == 0);
    bytes_free(&clean);
    for (size_t index = 0; index < json_array_size(value); index++)
        whole &= redact_texts(json_array_get(value, index), identity, replaces);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (text_find_word(OWN_WORDS, json_object_iter_key(at), strlen(json_object_iter_key(at))) <
            0)
            whole &= redact_texts(json_object_iter_value(at), identity, replaces);
    return whole;
}

bool clinfer_tools_redact(json_t *report)
{
    struct identity identity;
    identity_of_host(&identity);
    bool whole = redact_texts(report, &identity, false) && redact_texts(report, &identity, true);
    identity_free(&identity);
    return whole;
}
