/* A model on a device: who uses it next, loading it again after it was idle, and its counters.
 *
 *     resident_join, then any number of resident_take and resident_give, then resident_part
 */
#pragma once

#include "cli/serve/refusal.h"
#include "cli/serve/settings.h"

#include <pthread.h>
#include <stdatomic.h>

#define NAME_ROOM 256

/* Drivers are not trusted to start or stop on two threads at once. */
extern pthread_mutex_t driver_lock;

struct resident;

/* What sets one kind of model apart. Called by one thread at a time, with a resident that is the
 * first member of the kind's own struct. */
struct resident_calls {
    const char *kind; /* "language", "whisper", "voice", "embedding" or the like */
    /* For what stays on the host while the model is unloaded. Either may be NULL. */
    int (*open)(struct resident *resident);
    void (*close)(struct resident *resident);
    /* For what is on the device. */
    clinfer_status (*load)(struct resident *resident, clinfer_error *error);
    void (*unload)(struct resident *resident);
    const clinfer_report *(*report)(struct resident *resident);
    /* After the first load. Copies what clients may ask at any time, and does a little work, so
     * that faults and the wait for kernels come before the first request. */
    int (*warm_up)(struct resident *resident);
};

/* Totals run over every load. */
struct resident_counts {
    char platform[32], device[256];
    bool loaded;
    bool is_lost; /* its last load failed */
    size_t running, waiting;
    uint64_t loads, device_ops, cpu_ops, clblast_calls, fallbacks;
    double busy_seconds, audio_seconds;
};

struct resident {
    const struct resident_calls *calls;
    const struct serve_settings *settings;
    const clinfer_device_options *devices;
    char name[NAME_ROOM]; /* for clients */
    char *path;
    uint64_t fingerprint; /* of its files at the first load */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct waiter *line;
    size_t users; /* that have joined */
    bool busy;
    atomic_bool is_unwanted; /* it goes once it is idle, unless it is used again first */
    double changed_hands_at;
    struct resident_counts counts, before_load;
};

/* resident_close follows in any case. */
void resident_init(struct resident *resident, const struct resident_calls *calls,
                   const struct serve_settings *settings, const clinfer_device_options *devices);
/* Downloads the model if need be, names the resident after it, and opens no device. */
int resident_open(struct resident *resident, struct source source, const struct usage *usage);
/* Ends a `load` that reads the files anew. A later one fails unless they are as at the first, and
 * the model `fits` what `warm_up` copied. */
clinfer_status resident_check_same(struct resident *resident, bool fits, clinfer_error *error);
/* The first load, before other threads use it. */
int resident_start(struct resident *resident);
void resident_close(struct resident *resident);

/* Refuses if the queue is full. The model is not unloaded until every user has parted. */
bool resident_join(struct resident *resident, struct refusal *refusal);
void resident_part(struct resident *resident);
/* Waits in line for sole use of the loaded model, unless the peer of `socket` (or -1) leaves. */
bool resident_take(struct resident *resident, int socket, struct refusal *refusal);
/* `audio_seconds` were heard or spoken meanwhile. */
void resident_give(struct resident *resident, double audio_seconds);
/* Brings the counts up to date during a long use. */
void resident_note(struct resident *resident);

void resident_unload_if_idle(struct resident *resident);
struct resident_counts resident_count(struct resident *resident);
