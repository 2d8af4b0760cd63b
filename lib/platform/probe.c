#include "platform/probe.h"

#include "base/cache.h"
#include "base/clock.h"
#include "platform/hangs.h"
#include "platform/linking.h"
#include "platform/messages.h"
#include "platform/process.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SECTION "probe"
#define BUILD_SECONDS 120.0
#define MAX_HANGS 2

struct probe {
    struct device device;
    char title[DEVICE_TITLE_SIZE];
    const struct logger *logger;
    struct bytes key; /* what every question's key starts with */
    struct process process;
    enum probe_outcome outcome;
    uint64_t hung_keys[MAX_HANGS];
    size_t hang_count;
};

clinfer_status probe_create(const struct device *device, const struct logger *logger,
                            struct probe **probe, clinfer_error *error)
{
    struct probe *created = *probe = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, device->name);
    created->device = *device;
    created->logger = logger;
    device_title(device, created->title);
    device_cache_key(device, &created->key);
    /* The kernels' source and their checks are part of the program. */
    cache_key_add_file(&created->key, process_program().text);
    if (!created->key.failed)
        return CLINFER_OK;
    probe_free(created);
    *probe = NULL;
    return FAIL_MEMORY(error, device->name);
}

static clinfer_status fail(struct probe *probe, enum probe_outcome outcome, const char *why,
                           clinfer_error *error)
{
    probe->outcome = outcome;
    error_set(error, CLINFER_ERROR_DEVICE, probe->title, "%s", why);
    error_hint(error, "run `clinfer doctor`");
    return CLINFER_ERROR_DEVICE;
}

static clinfer_status fail_as_told(struct probe *probe, const struct bytes *answer,
                                   clinfer_error *error)
{
    clinfer_error told;
    if (answer->size != sizeof told)
        return fail(probe, PROBE_CRASHED, "the driver damaged the probe's answer", error);
    memcpy(&told, answer->data, sizeof told);
    told.what[sizeof told.what - 1] = told.why[sizeof told.why - 1] = '\0';
    told.hint[sizeof told.hint - 1] = '\0';
    told.status = CLINFER_ERROR_DEVICE;
    if (error)
        *error = told;
    probe->outcome = PROBE_FAILED;
    return CLINFER_ERROR_DEVICE;
}

static clinfer_status ask_process(struct probe *probe, const struct probe_question *question,
                                  double time_limit, struct bytes *answer, clinfer_error *error)
{
    struct process *process = &probe->process;
    probe->outcome = PROBE_FAILED;
    clinfer_status status = process->id == 0 ? process_start(process, error) : CLINFER_OK;
    if (status != CLINFER_OK)
        return status;
    process->deadline = question->deadline;
    struct bytes body = {0};
    bytes_append(&body, &probe->device, sizeof probe->device);
    bytes_append(&body, question->job, strlen(question->job) + 1);
    bytes_append(&body, question->request, question->request_size);
    if (question->append_sample)
        status = question->append_sample(question->sample, &body, error);
    if (body.failed)
        status = FAIL_MEMORY(error, probe->title);
    if (status == CLINFER_OK)
        process_send(process, MESSAGE_JOB, &body, time_limit);
    bytes_free(&body);
    if (status != CLINFER_OK)
        return status;
    enum message_kind kind = MESSAGE_ERROR;
    enum process_result result = process_receive(process, &kind, answer);
    if (answer->failed)
        return FAIL_MEMORY(error, probe->title);
    if (result != PROCESS_ANSWERED)
        return fail(probe, result == PROCESS_HUNG ? PROBE_HUNG : PROBE_CRASHED,
                    process->description, error);
    if (kind == MESSAGE_LAST_ERROR)
        process_stop(process);
    if (kind != MESSAGE_REPLY)
        return fail_as_told(probe, answer, error);
    probe->outcome = PROBE_PASSED;
    return CLINFER_OK;
}

static void count_hang(struct probe *probe, const struct bytes *key)
{
    uint64_t hash = XXH3_64bits(key->data, key->size);
    for (size_t i = 0; i < probe->hang_count; i++)
        if (probe->hung_keys[i] == hash)
            return;
    if (probe->hang_count < MAX_HANGS)
        probe->hung_keys[probe->hang_count++] = hash;
}

/* Remembered hangs count towards the limit, or each run would pay for two new ones. */
static clinfer_status ask_uncached(struct probe *probe, const struct probe_question *question,
                                   const struct bytes *key, struct bytes *answer,
                                   clinfer_error *error)
{
    double limit =
        process_time_limit(question->time_limit > 0 ? question->time_limit : BUILD_SECONDS);
    char earlier[512];
    if (!question->fresh && hangs_recall(key, limit, earlier, sizeof earlier)) {
        count_hang(probe, key);
        return fail(probe, PROBE_HUNG, earlier, error);
    }
    if (probe->hang_count == MAX_HANGS)
        return fail(probe, PROBE_HUNG, "not tried, because the driver has hung twice", error);
    double start = clock_seconds();
    clinfer_status status = ask_process(probe, question, limit, answer, error);
    log_debug(probe->logger, "probe of %s: %s %s in %ld ms", probe->title, question->job,
              status == CLINFER_OK ? "passed" : "failed", (long)((clock_seconds() - start) * 1e3));
    if (probe->outcome == PROBE_HUNG)
        count_hang(probe, key);
    if (question->fresh)
        return status;
    if (probe->outcome == PROBE_HUNG)
        hangs_remember(key, limit, probe->process.description);
    if (status == CLINFER_OK &&
        !cache_write(SECTION, key->data, key->size, answer->data, answer->size))
        log_debug(probe->logger, "the cache cannot be written, so the next run will probe again");
    return status;
}

clinfer_status probe_ask(struct probe *probe, const struct probe_question *question,
                         struct bytes *reply, clinfer_error *error)
{
    struct bytes key = {0}, answer = {0};
    bytes_append(&key, probe->key.data, probe->key.size);
    bytes_printf(&key, "%s\n%zu\n", question->job, question->request_size);
    bytes_append(&key, question->request, question->request_size);
    bytes_append_text(&key, question->depends_on ? question->depends_on : "");
    clinfer_status status = CLINFER_OK;
    probe->outcome = PROBE_PASSED;
    if (key.failed)
        status = FAIL_MEMORY(error, probe->title);
    else if (question->fresh || linking_would_abort(&probe->device) ||
             !cache_read(SECTION, key.data, key.size, &answer))
        status = ask_uncached(probe, question, &key, &answer, error);
    if (status == CLINFER_OK)
        bytes_append(reply, answer.data, answer.size);
    if (status == CLINFER_OK && reply->failed)
        status = FAIL_MEMORY(error, probe->title);
    bytes_free(&answer);
    bytes_free(&key);
    return status;
}

enum probe_outcome probe_outcome(const struct probe *probe)
{
    return probe->outcome;
}

void probe_rest(struct probe *probe)
{
    if (probe)
        process_stop(&probe->process);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    probe_rest(probe);
    bytes_free(&probe->key);
    free(probe);
}
