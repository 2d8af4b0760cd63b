#include "cli/serve/models/resident.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/serve/models/fingerprint.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

#include <clinfer/device.h>

#include <stdlib.h>
#include <string.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

struct waiter {
    struct waiter *next;
};

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

/* OWNER/REPO for a model on the hub; else the last part of its path. */
static void choose_name(struct resident *resident, const struct source *source)
{
    const char *name = source->model ? source->model : source->repository;
    bool prefixed = text_starts(name, CLINFER_HUB_PREFIX);
    name += prefixed ? strlen(CLINFER_HUB_PREFIX) : 0;
    const char *end = name + strlen(name), *start = name;
    while (end > name + 1 && end[-1] == '/')
        end--;
    for (const char *at = name; source->model && !prefixed && at + 1 < end; at++)
        start = *at == '/' ? at + 1 : start;
    snprintf(resident->name, sizeof resident->name, "%.*s", (int)(end - start), start);
}

void resident_init(struct resident *resident, const struct resident_calls *calls,
                   const struct serve_settings *settings, const clinfer_device_options *devices)
{
    *resident = (struct resident){
        .calls = calls,
        .settings = settings,
        .devices = devices,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
}

int resident_open(struct resident *resident, struct source source, const struct usage *usage)
{
    const struct resident_calls *calls = resident->calls;
    int status = source_check(&source, usage);
    if (status)
        return status;
    choose_name(resident, &source);
    status = source_resolve(&source, false);
    resident->path = source.path;
    return status || !calls->open ? status : calls->open(resident);
}

void resident_note(struct resident *resident)
{
    const clinfer_report *report = resident->calls->report(resident);
    const struct resident_counts *before = &resident->before_load;
    struct resident_counts *counts = &resident->counts;
    double now = clock_seconds();
    pthread_mutex_lock(&resident->lock);
    snprintf(counts->platform, sizeof counts->platform, "%s", report->platform);
    snprintf(counts->device, sizeof counts->device, "%s", report->device);
    counts->device_ops = before->device_ops + report->device_ops;
    counts->cpu_ops = before->cpu_ops + report->cpu_ops;
    counts->clblast_calls = before->clblast_calls + report->clblast_calls;
    counts->fallbacks = before->fallbacks + report->fallback_count;
    counts->busy_seconds += now - resident->changed_hands_at;
    resident->changed_hands_at = now;
    pthread_mutex_unlock(&resident->lock);
}

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    pthread_mutex_lock(&driver_lock);
    clinfer_status status = resident->calls->load(resident, error);
    if (status != CLINFER_OK)
        resident->calls->unload(resident);
    pthread_mutex_unlock(&driver_lock);
    pthread_mutex_lock(&resident->lock);
    resident->counts.is_lost = status != CLINFER_OK;
    if (status == CLINFER_OK) {
        resident->before_load = resident->counts;
        resident->counts.loaded = true;
        resident->counts.loads++;
        resident->changed_hands_at = clock_seconds();
    }
    pthread_mutex_unlock(&resident->lock);
    return status;
}

clinfer_status resident_check_same(struct resident *resident, bool fits, clinfer_error *error)
{
    uint64_t fingerprint = resident->settings->idle_unload ? fingerprint_of(resident->path) : 0;
    if (!resident->counts.loads) {
        resident->fingerprint = fingerprint;
        return CLINFER_OK;
    }
    if (fits && fingerprint == resident->fingerprint)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_FAILED, resident->path,
              "its files hold another model than at the start");
    error_hint(error, "restart the server");
    return CLINFER_ERROR_FAILED;
}

int resident_start(struct resident *resident)
{
    int status = REPORT_CALL(load, resident);
    if (!status)
        status = resident->calls->warm_up(resident);
    if (!status)
        resident_note(resident);
    return status;
}

/* With driver_lock. */
static void unload_and_unlock(struct resident *resident)
{
    resident->calls->unload(resident);
    if (resident->counts.clblast_calls > resident->before_load.clblast_calls)
        clinfer_drivers_release();
    pthread_mutex_unlock(&driver_lock);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void resident_close(struct resident *resident)
{
    if (resident->counts.loaded) {
        pthread_mutex_lock(&driver_lock);
        unload_and_unlock(resident);
    }
    if (resident->calls->close)
        resident->calls->close(resident);
    free(resident->path);
}

bool resident_join(struct resident *resident, struct refusal *refusal)
{
    pthread_mutex_lock(&resident->lock);
    bool room = resident->users <= resident->settings->queue;
    resident->users += room;
    pthread_mutex_unlock(&resident->lock);
    return room || refuse_full_queue(refusal);
}

void resident_part(struct resident *resident)
{
    pthread_mutex_lock(&resident->lock);
    resident->users--;
    pthread_mutex_unlock(&resident->lock);
}

static struct waiter **find_link(struct resident *resident, const struct waiter *waiter)
{
    struct waiter **link = &resident->line;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

static bool wait_in_line(struct resident *resident, int socket)
{
    struct waiter me = {0};
    bool gone = false;
    pthread_mutex_lock(&resident->lock);
    *find_link(resident, NULL) = &me;
    while (!gone && (resident->busy || resident->line != &me))
        gone = !wait_beside_peer(&resident->changed, &resident->lock, socket);
    *find_link(resident, &me) = me.next;
    if (gone) {
        pthread_cond_broadcast(&resident->changed);
    } else {
        resident->busy = true;
        resident->changed_hands_at = clock_seconds();
    }
    pthread_mutex_unlock(&resident->lock);
    return !gone;
}

static void let_go(struct resident *resident, bool loaded, double audio_seconds)
{
    pthread_mutex_lock(&resident->lock);
    resident->busy = false;
    resident->counts.loaded = loaded;
    resident->counts.audio_seconds += audio_seconds;
    pthread_cond_broadcast(&resident->changed);
    pthread_mutex_unlock(&resident->lock);
}

bool resident_take(struct resident *resident, int socket, struct refusal *refusal)
{
    if (peer_is_gone(socket) || !wait_in_line(resident, socket))
        return refuse_gone(refusal);
    resident->is_unwanted = false;
    clinfer_error error;
    clinfer_status status = resident->counts.loaded ? CLINFER_OK : load(resident, &error);
    if (status == CLINFER_OK)
        return true;
    let_go(resident, false, 0);
    report_status(status, &error);
    return refuse(refusal, STATUS_UNAVAILABLE, "%s could not be loaded again: %s", resident->name,
                  error.why);
}

void resident_give(struct resident *resident, double audio_seconds)
{
    resident_note(resident);
    let_go(resident, true, audio_seconds);
}

void resident_unload_if_idle(struct resident *resident)
{
    unsigned patience = resident->settings->idle_unload;
    pthread_mutex_lock(&resident->lock);
    bool is_unwanted = resident->is_unwanted;
    bool idle =
        resident->counts.loaded && !resident->users && !resident->busy &&
        (is_unwanted || (patience && clock_seconds() - resident->changed_hands_at >= patience));
    idle = idle && pthread_mutex_trylock(&driver_lock) == 0;
    resident->busy |= idle;
    pthread_mutex_unlock(&resident->lock);
    if (!idle)
        return;
    unload_and_unlock(resident);
    if (is_unwanted)
        report_note("unloaded %s as a client asked", resident->name);
    else
        report_note("unloaded %s after %u s without use", resident->name, patience);
    let_go(resident, false, 0);
}

struct resident_counts resident_count(struct resident *resident)
{
    pthread_mutex_lock(&resident->lock);
    struct resident_counts counts = resident->counts;
    counts.running = resident->busy && resident->users;
    counts.waiting = resident->users - counts.running;
    pthread_mutex_unlock(&resident->lock);
    return counts;
}
