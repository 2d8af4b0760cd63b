/* Where each block is placed, how that changes when a device fails, and the report of it. */
#include "runtime/scheduler_private.h"

#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each refusal takes a third of the model off the device; the last takes all of it. */
#define MAX_REFUSALS 5

clinfer_status scheduler_create(const struct scheduler_options *options,
                                struct scheduler **scheduler, clinfer_error *error)
{
    *scheduler = NULL;
    if (options->device_count >= MAX_BACKENDS)
        return FAIL(error, CLINFER_ERROR_INPUT, "devices", "the limit is %d", MAX_BACKENDS - 1);
    struct scheduler *created = *scheduler = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, "scheduler");
    created->options = *options;
    created->backends[CPU] = options->cpu;
    for (size_t device = 0; device < options->device_count; device++) {
        created->backends[1 + device] = options->devices[device];
        created->room[1 + device] = options->devices[device]->memory;
    }
    return CLINFER_OK;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    executor_reset(scheduler);
    free(scheduler->blocks);
    free(scheduler->block_backends);
    free(scheduler->fallbacks);
    free(scheduler);
}

static size_t overhead_of(const struct scheduler *scheduler, size_t backend)
{
    return scheduler->scratch + scheduler->backends[backend]->workspace;
}

static size_t count_offloaded(struct scheduler *scheduler, const size_t *room)
{
    placement_fit(&scheduler->options.rules, room, scheduler->options.device_count,
                  scheduler->blocks, scheduler->block_count, scheduler->block_backends);
    size_t count = 0;
    for (size_t index = 0; index < scheduler->block_count; index++)
        count += scheduler->block_backends[index] != CPU;
    return count;
}

/* Returns whether memory, and not the rules, left a block on the CPU. */
static bool place_and_overflow(struct scheduler *scheduler)
{
    size_t room[MAX_BACKENDS - 1] = {0}, endless[MAX_BACKENDS - 1] = {0};
    for (size_t device = 0; device < scheduler->options.device_count; device++) {
        size_t all = scheduler->room[1 + device];
        room[device] = all - size_min(all, overhead_of(scheduler, 1 + device));
        endless[device] = SIZE_MAX / 2;
    }
    size_t wanted = count_offloaded(scheduler, endless);
    return count_offloaded(scheduler, room) < wanted;
}

static void place_with_spares(struct scheduler *scheduler)
{
    struct scheduler_options *options = &scheduler->options;
    while (place_and_overflow(scheduler) && options->open_spare &&
           options->device_count < MAX_BACKENDS - 1) {
        struct backend *spare = options->open_spare(options->spare_user);
        if (!spare)
            return;
        options->devices[options->device_count++] = spare;
        scheduler->backends[options->device_count] = spare;
        scheduler->room[options->device_count] = spare->memory;
    }
}

static size_t bytes_placed(const struct scheduler *scheduler, size_t backend)
{
    size_t bytes = 0;
    for (size_t index = 0; index < scheduler->block_count; index++) {
        const struct block *block = &scheduler->blocks[index];
        if (scheduler->block_backends[index] == backend && !block->tied)
            bytes += block->weight_bytes + block->state_bytes;
    }
    return bytes;
}

/* Weights are uploaded only at the first run, so other models must learn of them now. */
static bool reserve_placed(struct scheduler *scheduler, size_t backend)
{
    struct backend *device = scheduler->backends[backend];
    size_t placed = scheduler->room[backend] ? bytes_placed(scheduler, backend) : 0;
    if (!device->calls->reserve ||
        device->calls->reserve(device, placed ? placed + overhead_of(scheduler, backend) : 0))
        return true;
    scheduler->room[backend] = size_min(scheduler->room[backend], device->memory);
    return false;
}

static void fit_blocks(struct scheduler *scheduler)
{
    for (bool reserved = false; !reserved;) {
        place_with_spares(scheduler);
        reserved = true;
        for (size_t backend = 1; backend <= scheduler->options.device_count; backend++)
            reserved &= reserve_placed(scheduler, backend);
    }
}

clinfer_status scheduler_place(struct scheduler *scheduler, const struct block *blocks,
                               size_t count, size_t scratch, clinfer_error *error)
{
    free(scheduler->blocks);
    free(scheduler->block_backends);
    scheduler->blocks = calloc(count, sizeof *blocks);
    scheduler->block_backends = calloc(count, 1);
    scheduler->block_count = 0;
    if (!scheduler->blocks || !scheduler->block_backends)
        return FAIL_MEMORY(error, "scheduler");
    memcpy(scheduler->blocks, blocks, count * sizeof *blocks);
    scheduler->block_count = count;
    scheduler->scratch = scratch;
    fit_blocks(scheduler);
    return CLINFER_OK;
}

void scheduler_resize(struct scheduler *scheduler, size_t block, size_t state_bytes)
{
    scheduler->blocks[block].state_bytes = state_bytes;
}

bool scheduler_reserve(struct scheduler *scheduler, size_t scratch)
{
    bool reserved = true;
    scheduler->scratch = scratch;
    for (size_t backend = 1; backend <= scheduler->options.device_count; backend++)
        reserved &= reserve_placed(scheduler, backend);
    return reserved;
}

size_t scheduler_spare(const struct scheduler *scheduler, const struct backend *device)
{
    size_t backend = 1;
    while (scheduler->backends[backend] != device)
        backend++;
    return size_less(scheduler->room[backend],
                     bytes_placed(scheduler, backend) + overhead_of(scheduler, backend));
}

size_t scheduler_block_backend(const struct scheduler *scheduler, size_t block)
{
    if (block < scheduler->block_count)
        return scheduler->block_backends[block];
    if (block == BLOCK_ON_CPU)
        return CPU;
    for (size_t backend = 1; backend < MAX_BACKENDS; backend++) {
        if (scheduler->room[backend])
            return backend;
    }
    return CPU;
}

size_t scheduler_guest_block(struct scheduler *scheduler, size_t bytes, const char *what)
{
    size_t backend = scheduler_block_backend(scheduler, scheduler->block_count);
    if (backend == CPU || !bytes_placed(scheduler, backend))
        return BLOCK_ON_CPU;
    size_t room =
        scheduler_spare(scheduler, scheduler->backends[backend]) + scheduler->model.budget;
    if (bytes <= room)
        return scheduler->block_count;
    scheduler_note_fallback(
        scheduler, what, "it runs on the CPU, since the model leaves the device too little memory");
    return BLOCK_ON_CPU;
}

const struct backend *scheduler_backend_of(const struct scheduler *scheduler, size_t block)
{
    return scheduler->backends[scheduler_block_backend(scheduler, block)];
}

size_t scheduler_weight_bytes(const struct scheduler *scheduler, const struct tensor *weight)
{
    size_t bytes = tensor_bytes(weight);
    for (size_t device = 0; device < scheduler->options.device_count; device++) {
        const struct backend_calls *calls = scheduler->options.devices[device]->calls;
        if (calls->weight_bytes)
            bytes = size_max(bytes, calls->weight_bytes(weight));
    }
    return bytes;
}

clinfer_status scheduler_finish(struct scheduler *scheduler, size_t backend, clinfer_error *error)
{
    struct backend *target = scheduler->backends[backend];
    clinfer_status status = backend_is_inherited(target)
                                ? fork_fail(target->name, &scheduler->failure)
                                : target->calls->finish(target, &scheduler->failure);
    return scheduler_blame(scheduler, backend, status, error);
}

void scheduler_note_fallback(struct scheduler *scheduler, const char *what, const char *reason)
{
    clinfer_fallback fallback;
    snprintf(fallback.what, sizeof fallback.what, "%s", what);
    snprintf(fallback.reason, sizeof fallback.reason, "%s", reason);
    for (size_t index = 0; index < scheduler->fallback_count; index++) {
        const clinfer_fallback *known = &scheduler->fallbacks[index];
        if (strcmp(known->what, fallback.what) == 0 && strcmp(known->reason, fallback.reason) == 0)
            return;
    }
    log_warning(scheduler->options.logger, "%s: %s", what, reason);
    if (array_reserve(&scheduler->fallbacks, &scheduler->fallback_capacity,
                      scheduler->fallback_count + 1, sizeof fallback))
        scheduler->fallbacks[scheduler->fallback_count++] = fallback;
}

clinfer_status scheduler_permit_fallback(const struct scheduler *scheduler, size_t backend,
                                         const char *why, clinfer_error *error)
{
    if (!scheduler->options.forbid_fallback)
        return CLINFER_OK;
    const struct backend *device = scheduler->backends[backend];
    char name[sizeof device->name + sizeof device->platform + sizeof " ()"];
    snprintf(name, sizeof name, "%s (%s)", device->name, device->platform);
    error_set(error, CLINFER_ERROR_NO_DEVICE, name, "%s", why);
    error_hint(error, "fallback is forbidden; allow it, or run `clinfer doctor`");
    return CLINFER_ERROR_NO_DEVICE;
}

static size_t bytes_on_other_devices(const struct scheduler *scheduler, size_t backend)
{
    size_t bytes = 0;
    for (size_t other = 1; other < MAX_BACKENDS; other++)
        bytes += other == backend ? 0 : bytes_placed(scheduler, other);
    return bytes;
}

/* Places the blocks again with less room on a device, and says where its work went. */
static const char *shrink_room(struct scheduler *scheduler, size_t backend, size_t room)
{
    size_t on_cpu = bytes_placed(scheduler, CPU);
    size_t elsewhere = bytes_on_other_devices(scheduler, backend);
    scheduler->room[backend] = room;
    /* The next choice may be the same card under another driver. */
    if (room == 0)
        reserve_placed(scheduler, backend);
    if (scheduler->block_count == 0)
        return scheduler_block_backend(scheduler, 0) == CPU ? "the CPU" : "another device";
    fit_blocks(scheduler);
    if (bytes_on_other_devices(scheduler, backend) <= elsewhere)
        return "the CPU";
    return bytes_placed(scheduler, CPU) > on_cpu ? "another device and the CPU" : "another device";
}

clinfer_status scheduler_recover(struct scheduler *scheduler, clinfer_error *error)
{
    size_t failed = scheduler->failed;
    const clinfer_error *cause = &scheduler->failure;
    if (failed == CPU || scheduler->room[failed] == 0)
        return cause->status;
    clinfer_status status = scheduler_permit_fallback(scheduler, failed, cause->why, error);
    if (status != CLINFER_OK)
        return status;
    size_t kept = bytes_placed(scheduler, failed) / 3 * 2;
    bool keep = cause->status == CLINFER_ERROR_DEVICE_FULL && kept > 0 &&
                ++scheduler->refusals[failed] < MAX_REFUSALS;
    executor_reset(scheduler);
    scheduler->uploaded = 0;
    scheduler->failed = CPU;
    const char *refuge =
        shrink_room(scheduler, failed, keep ? kept + overhead_of(scheduler, failed) : 0);
    const struct backend *device = scheduler->backends[failed];
    char what[sizeof cause->what];
    snprintf(what, sizeof what, "%s moved from %.160s (%s) to %s",
             keep ? "part of the model" : "all work", device->name, device->platform, refuge);
    scheduler_note_fallback(scheduler, what, cause->why);
    return CLINFER_OK;
}

clinfer_status scheduler_fall_back(struct scheduler *scheduler, size_t backend, const char *subject,
                                   const char *why, clinfer_error *error)
{
    clinfer_status status = scheduler_permit_fallback(scheduler, backend, why, error);
    if (status != CLINFER_OK)
        return status;
    const struct backend *device = scheduler->backends[backend];
    char what[sizeof error->what];
    snprintf(what, sizeof what, "%.100s moved to the CPU from %s (%s)", subject, device->name,
             device->platform);
    scheduler_note_fallback(scheduler, what, why);
    return CLINFER_OK;
}

clinfer_status scheduler_evacuate(struct scheduler *scheduler, clinfer_error *error)
{
    size_t failed = scheduler->failed;
    if (failed == CPU || scheduler->room[failed] == 0)
        return scheduler->failure.status;
    clinfer_status status =
        scheduler_fall_back(scheduler, failed, "all work", scheduler->failure.why, error);
    if (status != CLINFER_OK)
        return status;
    executor_clear(scheduler);
    for (struct tensor *tensor = scheduler->residents, *next; tensor; tensor = next) {
        next = tensor->next_resident;
        if (tensor->kind == TENSOR_STATE && tensor->resident[failed])
            scheduler_make_resident(scheduler, tensor, CPU, NULL);
        scheduler_release(scheduler, tensor, failed);
    }
    scheduler->room[failed] = 0;
    reserve_placed(scheduler, failed);
    scheduler->failed = CPU;
    return CLINFER_OK;
}

clinfer_report scheduler_report(const struct scheduler *scheduler)
{
    clinfer_report report = {.device_ops = scheduler->device_ops,
                             .cpu_ops = scheduler->cpu_ops,
                             .fallbacks = scheduler->fallbacks,
                             .fallback_count = scheduler->fallback_count};
    const struct backend *used = scheduler->backends[CPU];
    for (size_t backend = scheduler->options.device_count; backend > CPU; backend--) {
        const struct backend *device = scheduler->backends[backend];
        report.clblast_calls += device->clblast_calls;
        report.launches += device->launches;
        used = device->launches || device->clblast_calls ? device : used;
    }
    report.platform = used->platform;
    report.device = used->name;
    return report;
}
