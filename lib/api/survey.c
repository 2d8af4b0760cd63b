/* The library's side of `clinfer doctor --report`. */
#include "backend/opencl/trial/survey.h"

#include "api/settings.h"
#include "api/tools.h"
#include "base/clock.h"
#include "base/file.h"
#include "doctor/redact.h"

#include <stdio.h>

#define MAX_TUNING_BYTES (64 * KIB)

static const char *tier_name(unsigned dot)
{
    return dot == DOT_NONE ? "portable" : "dot";
}

static void pass_progress(void *user, const char *label, double fraction)
{
    const clinfer_survey_options *options = user;
    options->progress(options->user, label, fraction);
}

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

static void pass_result(void *user, const struct survey_result *result)
{
    static const char *const verdicts[] = {[SURVEY_UNREACHED] = "not reached",
                                           [SURVEY_ABSENT] = "absent",
                                           [SURVEY_PASSED] = "passed",
                                           [SURVEY_WRONG] = "wrong",
                                           [SURVEY_FAILED] = "failed",
                                           [SURVEY_CRASHED] = "crashed",
                                           [SURVEY_HUNG] = "hung"};
    const clinfer_survey_options *options = user;
    const struct check *check = result->check;
    char shape[128] = "";
    describe_shape(&check->recipe, shape, sizeof shape);
    options->check(options->user, &(clinfer_surveyed_check){
                                      .task = task_name(check->task),
                                      .subject = check->subject,
                                      .kernel = check_kernel(check),
                                      .tier = tier_name(check->recipe.dot),
                                      .shape = shape,
                                      .verdict = verdicts[result->verdict],
                                      .why = result->why,
                                      .is_fault = result->verdict > SURVEY_PASSED,
                                      .rows = check->sizes[0],
                                      .width = check->sizes[1],
                                      .outputs = check->sizes[2],
                                      .unit = unit_of(check),
                                      .amount = result->amount,
                                      .seconds = result->seconds,
                                      .share = result->share,
                                  });
}

static void announce(const clinfer_survey_options *options, const struct target *target)
{
    const struct device *device = target->device;
    char path[PATH_MAX];
    struct bytes tuning = {0};
    bool tuned = target->tuning && tuning_path(device, path, NULL) == CLINFER_OK &&
                 file_read(path, MAX_TUNING_BYTES, &tuning, NULL) == CLINFER_OK;
    options->device(options->user, &(clinfer_surveyed_device){
                                       .platform = driver_id(device->driver),
                                       .name = device->name,
                                       .board = device->board,
                                       .chip = device->gfx,
                                       .driver = device->driver_version,
                                       .version = device->version,
                                       .tier = tier_name(target->dot),
                                       .tuning = tuned && tuning.data ? tuning.data : "",
                                       .compute_units = device->compute_units,
                                       .memory = device_memory(device),
                                       .max_allocation = device->max_allocation,
                                       .integrated = device->integrated,
                                   });
    bytes_free(&tuning);
}

static clinfer_status survey_device(clinfer_survey_options *options,
                                    const struct device_settings *settings,
                                    const struct device *device, double deadline,
                                    clinfer_error *error)
{
    struct tuning tuning;
    const struct survey_options survey = {
        .target = {.device = device,
                   .dot = dot_spelling_for(device, settings->tier),
                   .tuning = tuning_load(device, &settings->logger, &tuning) ? &tuning : NULL},
        .memory_limit = settings->memory_limit,
        .only = options->only,
        .only_count = options->only_count,
        .deadline = deadline,
        .logger = &settings->logger,
        .progress = pass_progress,
        .finished = pass_result,
        .user = options,
    };
    announce(options, &survey.target);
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

clinfer_status clinfer_tools_survey(const clinfer_survey_options *options, clinfer_error *error)
{
    double deadline = clock_seconds() + options->seconds;
    clinfer_survey_options given = *options;
    struct device_settings settings;
    struct inventory inventory = {0};
    struct selection selection = {0};
    clinfer_status status = settings_read(options->devices, &settings, error);
    if (status == CLINFER_OK)
        status = settings_select(&settings, false, &inventory, &selection, error);
    size_t count = selection.spread ? selection.chosen_count : size_min(selection.chosen_count, 1);
    for (size_t index = 0; index < count && status == CLINFER_OK; index++) {
        double now = clock_seconds();
        status = survey_device(&given, &settings, selection.chosen[index]->device,
                               now + (deadline - now) / (double)(count - index), error);
    }
    const struct device *suspect = count == 0 ? first_miscomputing(&selection) : NULL;
    if (status == CLINFER_OK && suspect)
        status = survey_device(&given, &settings, suspect, deadline, error);
    selection_free(&selection);
    inventory_free(&inventory);
    settings_free(&settings);
    return status;
}

char *clinfer_tools_redact(const char *const *texts, size_t count)
{
    struct identity identity;
    struct bytes shared = {0};
    identity_of_host(&identity);
    /* Twice, because a later text may give away a name that an earlier one holds. */
    for (size_t pass = 0; pass < 2; pass++) {
        shared.size = 0;
        for (size_t index = 0; index < count; index++) {
            redact(texts[index], &identity, &shared);
            bytes_append(&shared, "", 1);
        }
    }
    identity_free(&identity);
    if (shared.failed)
        bytes_free(&shared);
    return shared.data;
}
