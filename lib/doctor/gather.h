/* Fills a snapshot from a machine. It needs no root and writes nothing. `root` is "" for this
 * machine, or a directory laid out like one. */
#pragma once

#include "doctor/snapshot.h"
#include "policy/selection.h"

/* os-release alone. */
void gather_distribution(const char *root, struct snapshot *snapshot);
enum sandbox gather_sandbox(const char *root, bool has_snap_name);
/* The distribution, the sandbox, variables, GPUs, device nodes and the kernel's log. */
void gather_system(const char *root, struct snapshot *snapshot);
/* Versions, libclc, and what lies near the snapshot's loader and ICDs. */
void gather_software(const char *root, struct snapshot *snapshot);

/* Starts and tests every driver afresh, in probe processes. `choosing` gives the policy, request
 * and logger; a device that the policy avoids is not tested. A second call, after the drivers'
 * variables have changed, adds what they bring. Each call records what clinfer would choose. */
clinfer_status gather_drivers(const struct selection_input *choosing, bool again,
                              struct snapshot *snapshot, clinfer_error *error);

/* These add how another program differs from this one to a snapshot of this machine. The first
 * runs it to its end, and copies its output to `echo` unless that is -1. */
clinfer_status gather_command(const char *const *arguments, int echo, struct snapshot *snapshot,
                              clinfer_error *error);
clinfer_status gather_process(long process, struct snapshot *snapshot, clinfer_error *error);
clinfer_status gather_service(const char *unit, struct snapshot *snapshot, clinfer_error *error);

/* The probe job that starts all drivers through the loader. */
#define JOINT_START_JOB "joint-start"
clinfer_status joint_start_job(struct context *context, const void *request, size_t request_size,
                               struct bytes *reply, clinfer_error *error);
