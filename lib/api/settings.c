#include "api/settings.h"

#include "api/sized.h"
#include "base/cores.h"
#include "base/threads.h"
#include "policy/document.h"
#include "policy/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(MAX_CHOSEN == MAX_BACKENDS - 1, "every chosen device gets a backend");

static void forward_log(void *user, clinfer_log_level level, const char *message)
{
    const clinfer_device_options *given = user;
    if (level != CLINFER_LOG_DEBUG || given->verbose)
        given->log(given->log_user, level, message);
}

/* The one case in which the library prints: its user asked, and the program has no callback. */
static void log_to_stderr(void *user, clinfer_log_level level, const char *message)
{
    (void)user;
    (void)level;
    char line[2048];
    snprintf(line, sizeof line, "%s", message);
    for (char *letter = line; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    fprintf(stderr, "clinfer: %s\n", line);
}

static void set_up_logger(struct device_settings *settings)
{
    bool asked = log_is_verbose();
    settings->given.verbose |= asked;
    if (settings->given.log)
        settings->logger = (struct logger){forward_log, &settings->given};
    else if (asked)
        settings->logger = (struct logger){log_to_stderr, NULL};
}

static clinfer_status read_tier(struct device_settings *settings, clinfer_error *error)
{
    const char *flag = settings->given.kernels;
    const char *name = flag ? flag : getenv("CLINFER_KERNELS");
    if (!name || !name[0] || words_equal(name, "auto"))
        settings->tier = TIER_AUTO;
    else if (words_equal(name, "portable"))
        settings->tier = TIER_PORTABLE;
    else if (words_equal(name, "dot"))
        settings->tier = TIER_DOT;
    else if (words_equal(name, "matrix"))
        settings->tier = TIER_MATRIX;
    else
        return FAIL(error, CLINFER_ERROR_INPUT, flag ? "--kernels" : "CLINFER_KERNELS",
                    "expected auto, portable, dot or matrix, not '%.80s'", name);
    return CLINFER_OK;
}

static clinfer_status read_memory_limit(struct device_settings *settings, clinfer_error *error)
{
    const char *text = settings->given.memory_limit;
    uint64_t limit = settings->policy.memory_limit;
    if (text && !words_parse_size(text, &limit))
        return FAIL(error, CLINFER_ERROR_INPUT, "--memory-limit",
                    "expected a size with a unit, such as 4GiB, not '%.80s'", text);
    settings->memory_limit = limit < SIZE_MAX ? (size_t)limit : SIZE_MAX;
    return CLINFER_OK;
}

/* llama.cpp takes commas and slashes. */
static clinfer_status read_shares(struct device_settings *settings, clinfer_error *error)
{
    const char *next = settings->given.tensor_split;
    if (!next)
        return CLINFER_OK;
    for (double share, total = 0; settings->share_count < MAX_CHOSEN; next++) {
        next += strspn(next, " ");
        if (!words_read_number(&next, &share))
            break;
        settings->shares[settings->share_count++] = (float)share;
        total += share;
        next += strspn(next, " ");
        if (!*next && total > 0)
            return CLINFER_OK;
        if (*next != ',' && *next != '/')
            break;
    }
    return FAIL(error, CLINFER_ERROR_INPUT, "--tensor-split",
                "expected up to %d shares, not all zero, such as 3,1; not '%.80s'", MAX_CHOSEN,
                settings->given.tensor_split);
}

static clinfer_status read_cpu_ops(struct device_settings *settings, clinfer_error *error)
{
    const char *names[OP_COUNT * (1 + MAX_ROLES) + 1] = {0};
    size_t count = 0;
    for (enum op op = 0; op < OP_COUNT; op++) {
        for (size_t bit = 0; op_work_name(op, bit); bit++)
            names[count++] = op_work_name(op, bit);
    }
    const struct policy *policy = &settings->policy;
    for (size_t i = 0; i < policy->cpu_op_count; i++) {
        size_t edits;
        const char *nearest = words_nearest(policy->cpu_ops[i].text, names, &edits);
        if (edits > 0)
            return document_fail(error, policy->path, policy->cpu_ops[i].line,
                                 "unknown op '%.80s'; the nearest is '%s'", policy->cpu_ops[i].text,
                                 nearest);
        work_add(settings->keep_on_cpu, nearest);
    }
    return CLINFER_OK;
}

clinfer_status settings_read(const clinfer_device_options *options,
                             struct device_settings *settings, clinfer_error *error)
{
    *settings = (struct device_settings){0};
    clinfer_device_options *given = &settings->given;
    clinfer_status status =
        sized_copy(given, sizeof *given, options, "clinfer_device_options", error);
    set_up_logger(settings);
    if (status == CLINFER_OK)
        status = policy_load(given->policy, &settings->policy, error);
    if (status == CLINFER_OK)
        status = read_tier(settings, error);
    if (status == CLINFER_OK)
        status = read_memory_limit(settings, error);
    if (status == CLINFER_OK)
        status = read_shares(settings, error);
    if (status == CLINFER_OK)
        status = read_cpu_ops(settings, error);
    settings->request = (struct device_request){
        .platform = given->platform,
        .device = given->device,
        .no_layers = given->limit_gpu_layers && given->gpu_layers == 0,
        .forbid_fallback = given->no_cpu_fallback || settings->policy.forbid_fallback,
    };
    device_request_read_environment(&settings->request);
    return status;
}

void settings_free(struct device_settings *settings)
{
    if (settings)
        policy_free(&settings->policy);
}

static void test_device(void *logger, const struct device *device, struct selftest *result)
{
    selftest_run(device, SELFTEST_RUN, false, logger, result);
}

bool settings_measure(const void *user, const struct device *device, struct speeds *speeds)
{
    const struct device_settings *settings = user;
    size_t threads = settings->given.threads ? settings->given.threads : cores_available("");
    struct speed_request request = {(uint32_t)size_min(threads, MAX_THREADS), settings->tier};
    clinfer_error error;
    if (speed_measure(device, request, &settings->logger, speeds, &error) != CLINFER_OK) {
        log_debug(&settings->logger, "%s could not be timed: %s", device->name, error.why);
        return false;
    }
    log_debug(&settings->logger,
              "million weights a second on %s and the CPU: %.0f and %.0f decoding, "
              "%.0f and %.0f in a prompt",
              device->name, 1e-6 / speeds->device.decoding, 1e-6 / speeds->cpu.decoding,
              1e-6 / speeds->device.prefill, 1e-6 / speeds->cpu.prefill);
    return true;
}

clinfer_status settings_select(const struct device_settings *settings, bool test_all,
                               struct inventory *inventory, struct selection *selection,
                               clinfer_error *error)
{
    *inventory = (struct inventory){0};
    *selection = (struct selection){0};
    struct logger logger = settings->logger;
    log_debug(&logger, "policy: %s", settings->policy.path ? settings->policy.path : "none");
    if (test_all || !device_request_names_cpu(&settings->request)) {
        clinfer_status status = inventory_take(inventory, false, &logger, error);
        if (status != CLINFER_OK)
            return status;
    }
    struct pci_gpu gpus[MAX_PCI_GPUS];
    struct selection_input input = {
        .inventory = inventory,
        .policy = &settings->policy,
        .request = settings->request,
        .gpus = gpus,
        .gpu_count = pci_list_gpus(pci_root(), gpus),
        .test = test_device,
        .user = &logger,
        .measure = settings_measure,
        .measure_user = settings,
        .test_all = test_all,
        .logger = &logger,
    };
    return selection_make(&input, selection, error);
}
