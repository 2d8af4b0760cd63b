/* One probe process, seen from its parent, which never waits on it without a limit. */
#pragma once

#include "base/bytes.h"
#include "base/path.h"
#include "platform/protocol.h"

#include <sys/types.h>

/* Zeroed means not running. */
struct process {
    pid_t id;
    int socket;
    int output; /* a memory file with the driver's standard output and error */
    double time_limit, asked_at, busy_at, cpu_when_asked, cpu_when_busy;
    double deadline;        /* as in a probe's question */
    char description[1024]; /* of a crash or a hang */
    char last_output[1024]; /* after process_stop */
};

enum process_result {
    PROCESS_ANSWERED,
    PROCESS_CRASHED,
    PROCESS_HUNG,
};

/* `usual`, unless CLINFER_PROBE_TIMEOUT replaces it. */
double process_time_limit(double usual);

/* $CLINFER_PROBE, or else the one that belongs to this library. */
struct path process_program(void);
clinfer_status process_start(struct process *process, clinfer_error *error);
/* Starts the clock. A failure to send shows in process_receive. */
void process_send(struct process *process, enum message_kind kind, const struct bytes *body,
                  double time_limit);
/* Appends the answer to `body`. After a crash or a hang the process is stopped. */
enum process_result process_receive(struct process *process, enum message_kind *kind,
                                    struct bytes *body);
void process_stop(struct process *process);
