/* What is wrong with an OpenCL setup, and how to fix it. One thread at a time may use a diagnosis,
 * which belongs to the caller and keeps none of the caller's pointers. */
#ifndef CLINFER_DOCTOR_H
#define CLINFER_DOCTOR_H

#include <clinfer/device.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum clinfer_severity {
    CLINFER_SEVERITY_OK,
    CLINFER_SEVERITY_INFO,
    CLINFER_SEVERITY_WARNING,
    CLINFER_SEVERITY_ERROR,
} clinfer_severity;

/* The library allocates the next two, and may add members at their ends. Their texts are UTF-8
 * with no control character but the newline between lines. */
typedef struct clinfer_finding {
    const char *id; /* "rusticl-not-enabled" */
    clinfer_severity severity;
    const char *summary, *evidence, *consequence;
    const char *fix;       /* a line that starts with two spaces is a shell command */
    const char *certainty; /* "certain", "likely", or "undecided": `fix` then lists candidates */
    const char *decider;   /* a shell command that settles it; empty if it is certain */
} clinfer_finding;

typedef struct clinfer_fact {
    const char *topic; /* "System", "Loader", "GPU", "Driver", "clinfer", "Program" or "Unknown" */
    const char *text;
} clinfer_fact;

typedef struct clinfer_diagnosis clinfer_diagnosis;

/* Examines this machine as other programs see it, so call it before clinfer_environment_apply.
 * Every driver is tested afresh in a probe process. */
CLINFER_API clinfer_status clinfer_diagnosis_of_host(const clinfer_device_options *options,
                                                     clinfer_diagnosis **diagnosis,
                                                     clinfer_error *error);
/* After clinfer_environment_apply, adds the devices that its variables bring, and chooses again. */
CLINFER_API clinfer_status clinfer_diagnosis_update(clinfer_diagnosis *diagnosis,
                                                    const clinfer_device_options *options,
                                                    clinfer_error *error);
/* These three compare another program with this one, in a diagnosis of this machine: the loader,
 * vendor folder, drivers and variables that it gets. Each replaces what an earlier one added.
 * The first runs `arguments`, which end with NULL, under ptrace until it exits, and copies its
 * output to the descriptor `echo` unless that is -1. Call it before clinfer_environment_apply. */
CLINFER_API clinfer_status clinfer_diagnosis_add_command(clinfer_diagnosis *diagnosis,
                                                         const char *const *arguments, int echo,
                                                         clinfer_error *error);
CLINFER_API clinfer_status clinfer_diagnosis_add_process(clinfer_diagnosis *diagnosis, long process,
                                                         clinfer_error *error);
CLINFER_API clinfer_status clinfer_diagnosis_add_service(clinfer_diagnosis *diagnosis,
                                                         const char *unit, clinfer_error *error);
/* Judges a saved snapshot, or any pasted text: listings of devices, logs and people's own words.
 * Errors call it `name`. */
CLINFER_API clinfer_status clinfer_diagnosis_of_text(const char *name, const char *text,
                                                     size_t size, clinfer_diagnosis **diagnosis,
                                                     clinfer_error *error);
/* The same for a text from this machine, whose distribution the fixes suit unless the text names
 * one. A text that tells nothing of OpenCL is no error. */
CLINFER_API clinfer_status clinfer_diagnosis_of_log(const char *text, size_t size,
                                                    clinfer_diagnosis **diagnosis,
                                                    clinfer_error *error);

/* These two return NULL past the end. Findings come gravest first, and root causes before what
 * they cause, so the first is the diagnosis. Results live until the diagnosis is updated or freed.
 */
CLINFER_API const clinfer_finding *clinfer_diagnosis_finding(const clinfer_diagnosis *diagnosis,
                                                             size_t index);
CLINFER_API const clinfer_fact *clinfer_diagnosis_fact(const clinfer_diagnosis *diagnosis,
                                                       size_t index);
/* The snapshot as JSON, without the names of users or of the host. It lives until the next call. */
CLINFER_API clinfer_status clinfer_diagnosis_snapshot(clinfer_diagnosis *diagnosis,
                                                      const char **json, clinfer_error *error);
CLINFER_API void clinfer_diagnosis_free(clinfer_diagnosis *diagnosis);

#ifdef __cplusplus
}
#endif

#endif
