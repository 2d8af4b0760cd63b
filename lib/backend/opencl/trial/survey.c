#include "backend/opencl/trial/survey.h"

#include "backend/opencl/tune/timing.h"
#include "base/clock.h"
#include "base/text.h"
#include "platform/clblast.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LABEL_BYTES 96
/* A check that takes this long has hung. CLBlast's programs are far larger than ours. */
#define CHECK_SECONDS 30.0
#define CLBLAST_SECONDS 60.0
/* The card idles while a product is built, so a quick one runs on until its clocks are up. */
#define WARM_SECONDS 0.05
#define QUICK_SECONDS 0.005

struct survey {
    const struct survey_options *options;
    size_t memory;
    struct checklist list;
    struct survey_result *results;
    struct probe *probe;
    size_t wanted, tried;
};

static void label_of(const struct check *check, char label[static LABEL_BYTES])
{
    snprintf(label, LABEL_BYTES, "%s %s %s", task_name(check->task), check->subject,
             check_kernel(check));
}

static bool is_named(const struct check *check, const char *text)
{
    char label[LABEL_BYTES];
    label_of(check, label);
    return ascii_strcasestr(label, text) != NULL;
}

static clinfer_status choose_checks(struct survey *survey, clinfer_error *error)
{
    const struct survey_options *options = survey->options;
    for (size_t index = 0; index < survey->list.count; index++) {
        const struct check *check = survey->results[index].check = &survey->list.items[index];
        if (options->only_count == 0 || check->task == TASK_LIMIT)
            survey->results[index].verdict = SURVEY_UNREACHED;
    }
    for (size_t name = 0; name < options->only_count; name++) {
        bool found = false;
        for (size_t index = 0; index < survey->list.count; index++) {
            const struct check *check = &survey->list.items[index];
            if (check->stands_in || !is_named(check, options->only[name]))
                continue;
            survey->results[index].verdict = SURVEY_UNREACHED;
            found = true;
        }
        if (!found)
            return FAIL(error, CLINFER_ERROR_INPUT, "--only",
                        "expected part of a row of the report, such as q4_k, prefill or attention, "
                        "not '%.80s'",
                        options->only[name]);
    }
    for (size_t index = 0; index < survey->list.count; index++) {
        if (survey->list.items[index].stands_in)
            survey->results[index].verdict = SURVEY_LEFT_OUT;
        survey->wanted += survey->results[index].verdict == SURVEY_UNREACHED;
    }
    return CLINFER_OK;
}

static enum survey_verdict fault_of(const struct survey *survey, const clinfer_error *fault)
{
    enum probe_outcome outcome = survey->probe ? probe_outcome(survey->probe) : PROBE_FAILED;
    if (outcome == PROBE_HUNG)
        return clock_seconds() < survey->options->deadline ? SURVEY_HUNG : SURVEY_UNREACHED;
    if (outcome == PROBE_CRASHED)
        return SURVEY_CRASHED;
    return text_starts(fault->why, "wrong results") ? SURVEY_WRONG : SURVEY_FAILED;
}

static bool ask(struct survey *survey, struct probe_question question, void *reply, size_t size,
                struct survey_result *result)
{
    const struct survey_options *options = survey->options;
    question.fresh = true;
    question.deadline = options->deadline;
    question.time_limit =
        result->check->recipe.method == METHOD_CLBLAST ? CLBLAST_SECONDS : CHECK_SECONDS;
    struct bytes answer = {0};
    clinfer_error fault;
    clinfer_status status = CLINFER_OK;
    if (!survey->probe)
        status = probe_create(options->target.device, options->logger, &survey->probe, &fault);
    if (status == CLINFER_OK)
        status = probe_ask(survey->probe, &question, &answer, &fault);
    if (status == CLINFER_OK && answer.size != size)
        status = FAIL(&fault, CLINFER_ERROR_DEVICE, "probe", "the probe's reply is damaged");
    result->verdict = status == CLINFER_OK ? SURVEY_PASSED : fault_of(survey, &fault);
    if (status == CLINFER_OK) {
        memcpy(reply, answer.data, size);
    } else {
        STORE(result->why, result->verdict == SURVEY_UNREACHED
                               ? "it was under way when the time ran out"
                               : fault.why);
        /* A bad kernel may have spoilt the process, and a probe that has hung twice gives up. */
        probe_free(survey->probe);
        survey->probe = NULL;
    }
    bytes_free(&answer);
    return status == CLINFER_OK;
}

static void run_gauge(struct survey *survey, struct survey_result *result)
{
    struct gauge_request request = {result->check->gauge, result->check->recipe.dot,
                                    survey->memory};
    struct probe_question question = {
        .job = OPENCL_GAUGE_JOB, .request = &request, .request_size = sizeof request};
    struct gauge_reply reply;
    if (!ask(survey, question, &reply, sizeof reply, result))
        return;
    result->amount = reply.amount;
    result->seconds = reply.seconds;
}

/* Every check is a timing job, because those share their programs and trials do not. */
static void time_entrant(struct survey *survey, struct survey_result *result)
{
    const struct check *check = result->check;
    struct timing_request request = {.products = {check->product},
                                     .recipes = {check->recipe},
                                     .count = 1,
                                     .memory = survey->memory,
                                     .check = true};
    struct probe_question question = {
        .job = OPENCL_TIMING_JOB, .request = &request, .request_size = sizeof request};
    struct timing_reply reply;
    if (!ask(survey, question, &reply, sizeof reply, result) || check->task == TASK_OTHER)
        return;
    /* Not so near the deadline that a kernel which has passed could be stopped. */
    double warm = fmin(clock_seconds() + WARM_SECONDS, survey->options->deadline - 1);
    double best = reply.seconds[0];
    request.check = false;
    while (best < QUICK_SECONDS && clock_seconds() < warm) {
        if (!ask(survey, question, &reply, sizeof reply, result))
            return;
        best = fmin(best, reply.seconds[0]);
    }
    result->amount = check->amount;
    result->seconds = best;
}

static void run_check(struct survey *survey, size_t index)
{
    const struct survey_options *options = survey->options;
    struct survey_result *result = &survey->results[index];
    char label[LABEL_BYTES];
    label_of(result->check, label);
    options->progress(options->user, label, (double)survey->tried++ / (double)survey->wanted);
    const struct clblast *clblast;
    clinfer_error absence;
    if (result->check->task == TASK_LIMIT) {
        run_gauge(survey, result);
    } else if (result->check->recipe.method != METHOD_CLBLAST ||
               clblast_load(&clblast, &absence) == CLINFER_OK) {
        time_entrant(survey, result);
    } else {
        result->verdict = SURVEY_ABSENT;
        STORE(result->why, absence.why);
    }
    bool is_lost = result->verdict != SURVEY_PASSED && result->verdict != SURVEY_UNREACHED;
    if (is_lost && index + 1 < survey->list.count && result[1].check->stands_in) {
        result[1].verdict = SURVEY_UNREACHED;
        survey->wanted++;
    }
}

static bool kernel_has_hung(const struct survey *survey, const struct check *check)
{
    for (size_t index = 0; index < survey->list.count; index++) {
        const struct survey_result *result = &survey->results[index];
        if (result->verdict == SURVEY_HUNG &&
            strcmp(check_kernel(result->check), check_kernel(check)) == 0)
            return true;
    }
    return false;
}

/* A kernel that hangs for one type probably does for all, so those wait for the second pass. */
static void run_checks(struct survey *survey)
{
    for (size_t pass = 0; pass < 2; pass++) {
        for (size_t index = 0; index < survey->list.count; index++) {
            if (clock_seconds() >= survey->options->deadline)
                return;
            if (survey->results[index].verdict == SURVEY_UNREACHED &&
                (pass > 0 || !kernel_has_hung(survey, &survey->list.items[index])))
                run_check(survey, index);
        }
    }
}

static double share_of(const struct survey *survey, const struct survey_result *result)
{
    const struct check *check = result->check;
    bool reads = check->task == TASK_DECODING;
    for (size_t index = 0; index < survey->list.count && check->task != TASK_LIMIT; index++) {
        const struct survey_result *limit = &survey->results[index];
        if (limit->check->task == TASK_LIMIT && limit->seconds > 0 && result->seconds > 0 &&
            limit->check->gauge == (reads ? GAUGE_BANDWIDTH : GAUGE_PEAK) &&
            (reads || recipe_tier(&limit->check->recipe) == recipe_tier(&check->recipe)))
            return result->amount / result->seconds / (limit->amount / limit->seconds);
    }
    return 0;
}

clinfer_status survey_run(const struct survey_options *options, clinfer_error *error)
{
    const struct device *device = options->target.device;
    struct survey survey = {.options = options, .memory = device_memory(device)};
    if (device->free_memory)
        survey.memory = size_min(survey.memory, device->free_memory);
    if (options->memory_limit)
        survey.memory = size_min(survey.memory, options->memory_limit);
    clinfer_status status = checklist_make(&options->target, survey.memory, &survey.list, error);
    if (status != CLINFER_OK)
        goto cleanup;
    survey.results = calloc(survey.list.count, sizeof *survey.results);
    status = survey.results ? choose_checks(&survey, error) : FAIL_MEMORY(error, "the report");
    if (status != CLINFER_OK)
        goto cleanup;
    run_checks(&survey);
    for (size_t index = 0; index < survey.list.count; index++) {
        struct survey_result *result = &survey.results[index];
        result->share = share_of(&survey, result);
        if (result->verdict != SURVEY_LEFT_OUT)
            options->finished(options->user, result);
    }
cleanup:
    probe_free(survey.probe);
    free(survey.results);
    free(survey.list.items);
    return status;
}
