/* A decoder of the tiny model on a device that is a second CPU backend, and can be made to fail. */
#pragma once

#include "tests/support/unit.h"

#include "backend/cpu/cpu.h"
#include "model/decode/decoder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VOCABULARY 384

static struct model *model;

static struct {
    const struct backend_calls *real;
    struct backend_calls calls;
    size_t runs_left, prepared;
    struct {
        struct buffer *buffer;
        size_t size;
    } held[256];
    size_t allocated, peak, limit;
} fake;

struct rig {
    struct backend *cpu, *device;
    struct scheduler *scheduler;
    struct decoder *decoder;
    struct logger logger;
    char warning[256];
    clinfer_error error;
};

static clinfer_status fake_run(struct backend *backend, struct step *step, clinfer_error *error)
{
    if (fake.runs_left == 0)
        return FAIL(error, CLINFER_ERROR_DEVICE, "fake", "it broke");
    fake.runs_left--;
    return fake.real->run(backend, step, error);
}

static clinfer_status fake_prepare(struct backend *backend, const struct node *node,
                                   const struct binding *binding, struct step **step,
                                   clinfer_error *error)
{
    fake.prepared++;
    return fake.real->prepare(backend, node, binding, step, error);
}

static size_t find_held(const struct buffer *buffer)
{
    size_t index = 0;
    while (index < COUNT_OF(fake.held) && fake.held[index].buffer != buffer)
        index++;
    return index;
}

static clinfer_status fake_allocate(struct backend *backend, size_t size, struct buffer **buffer,
                                    clinfer_error *error)
{
    size_t index = find_held(NULL);
    require(index < COUNT_OF(fake.held));
    if (fake.allocated + size > fake.limit)
        return FAIL(error, CLINFER_ERROR_DEVICE_FULL, "fake", "it is full");
    require_ok(fake.real->allocate(backend, size, buffer, error), error);
    fake.held[index].buffer = *buffer;
    fake.allocated += fake.held[index].size = size;
    fake.peak = size_max(fake.peak, fake.allocated);
    return CLINFER_OK;
}

static void fake_release(struct backend *backend, struct buffer *buffer)
{
    size_t index = find_held(buffer);
    if (index < COUNT_OF(fake.held)) {
        fake.allocated -= fake.held[index].size;
        fake.held[index].buffer = NULL;
    }
    fake.real->release(backend, buffer);
}

static void keep_warning(void *user, clinfer_log_level level, const char *message)
{
    struct rig *rig = user;
    if (level == CLINFER_LOG_WARNING)
        snprintf(rig->warning, sizeof rig->warning, "%s", message);
}

static void start(struct rig *rig, size_t memory, bool forbid_fallback,
                  struct decoder_options options)
{
    *rig = (struct rig){.logger = {keep_warning, rig}};
    const struct cpu_options cpu = {.threads = 1};
    require_ok(cpu_backend_create(&cpu, &rig->cpu, &rig->error), &rig->error);
    require_ok(cpu_backend_create(&cpu, &rig->device, &rig->error), &rig->error);
    fake.real = rig->device->calls;
    fake.calls = *fake.real;
    fake.calls.run = fake_run;
    fake.calls.prepare = fake_prepare;
    fake.calls.allocate = fake_allocate;
    fake.calls.release = fake_release;
    fake.peak = 0;
    fake.runs_left = fake.limit = SIZE_MAX;
    rig->device->calls = &fake.calls;
    rig->device->memory = memory;
    snprintf(rig->device->platform, sizeof rig->device->platform, "fake");
    const struct scheduler_options backends = {.cpu = rig->cpu,
                                               .devices = {rig->device},
                                               .device_count = 1,
                                               .forbid_fallback = forbid_fallback};
    require_ok(scheduler_create(&backends, &rig->scheduler, &rig->error), &rig->error);
    options.logger = &rig->logger;
    options.key_type = options.key_type ? options.key_type : TYPE_F32;
    options.value_type = options.key_type;
    require_ok(decoder_create(model, rig->scheduler, &options, &rig->decoder, &rig->error),
               &rig->error);
}

static void stop(struct rig *rig)
{
    decoder_free(rig->decoder);
    scheduler_free(rig->scheduler);
    backend_free(rig->device);
    backend_free(rig->cpu);
}

static bool describes(const struct rig *rig, const char *wanted)
{
    struct bytes text = {0};
    decoder_describe(rig->decoder, &text);
    require(text.data);
    bool found = strstr(text.data, wanted) != NULL;
    bytes_free(&text);
    return found;
}

/* The figure after `label` when the model is all on the device, which is rounded up to 0.1 MiB. */
static inline size_t described_bytes(struct decoder_options options, const char *label)
{
    struct rig rig;
    struct bytes text = {0};
    start(&rig, GIB, true, options);
    assert_false(describes(&rig, "(cpu)"));
    decoder_describe(rig.decoder, &text);
    const char *figure = text.data ? strstr(text.data, label) : NULL;
    require(figure);
    double mebibytes = strtod(figure + strlen(label), NULL);
    bytes_free(&text);
    stop(&rig);
    return (size_t)ceil(mebibytes * (double)MIB);
}

/* Unless it is NULL, `*logits` is set to those that follow the last token. */
static clinfer_status append(struct rig *rig, size_t sequence, const int32_t *tokens, size_t count,
                             float **logits)
{
    static struct decoder_row rows[8192];
    size_t length = decoder_length(rig->decoder, sequence);
    for (size_t i = 0; i < count; i++)
        rows[i] = (struct decoder_row){.token = tokens[i],
                                       .sequence = (int32_t)sequence,
                                       .position = (int32_t)(length + i),
                                       .wants_logits = logits && i + 1 == count};
    clinfer_status status = decoder_evaluate(rig->decoder, rows, count, NULL, NULL, &rig->error);
    if (logits)
        *logits = decoder_whole_row(rig->decoder, 0);
    return status;
}
