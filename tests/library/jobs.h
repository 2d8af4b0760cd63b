/* Whole uses of the public API, for the tests of threads and of failing allocations. A job frees
 * all that it makes, and adds its results to a digest. */
#pragma once

#include <clinfer/clinfer.h>

struct job {
    const char *platform;
    const char *path;           /* of the model or policy that it needs */
    const clinfer_model *model; /* for job_generate: used instead of loading `path` */
    uint64_t digest;
    clinfer_error error;
};

typedef clinfer_status job_fn(struct job *job);

job_fn job_maths, job_kernel, job_generate, job_devices, job_doctor;
job_fn job_network, job_transcribe, job_speak, job_embed;
