/* What users write or paste, and what earlier runs left in the cache. */
#include "tests/fuzz/targets.h"

#include "backend/opencl/program.h"
#include "backend/opencl/tune/tuning.h"
#include "base/cache.h"
#include "platform/hangs.h"
#include "policy/policy.h"

#include <clinfer/doctor.h>

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool fuzz_policy(const uint8_t *data, size_t size)
{
    struct policy policy = {0};
    clinfer_error error;
    bool accepted = policy_parse("input", (const char *)data, size, &policy, &error) == CLINFER_OK;
    policy_free(&policy);
    return accepted;
}

static void read_diagnosis(clinfer_diagnosis *diagnosis)
{
    const clinfer_finding *finding;
    for (size_t i = 0; (finding = clinfer_diagnosis_finding(diagnosis, i)); i++)
        touch(finding->evidence, strlen(finding->evidence));
    const char *json;
    clinfer_diagnosis_snapshot(diagnosis, &json, NULL);
    clinfer_diagnosis_free(diagnosis);
}

/* As a snapshot or any pasted text, and as a log from this machine. */
bool fuzz_doctor(const uint8_t *data, size_t size)
{
    clinfer_diagnosis *diagnosis;
    clinfer_error error;
    const char *text = (const char *)data;
    if (clinfer_diagnosis_of_log(text, size, &diagnosis, &error) == CLINFER_OK)
        read_diagnosis(diagnosis);
    if (clinfer_diagnosis_of_text("input", text, size, &diagnosis, &error) != CLINFER_OK)
        return false;
    read_diagnosis(diagnosis);
    return true;
}

static cl_program take_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                              const size_t *sizes, const unsigned char **binaries, cl_int *verdicts,
                              cl_int *status)
{
    (void)context, (void)count, (void)devices, (void)verdicts;
    touch(binaries[0], sizes[0]);
    *status = CL_INVALID_BINARY;
    return NULL;
}

static void read_as_programs(const uint8_t *data, size_t size)
{
    static const struct _cl_icd_dispatch driver = {.clCreateProgramWithBinary = take_binary};
    struct context context = {.cl = &driver};
    struct programs programs = {.context = &context};
    clinfer_error error;
    programs_import(&programs, &(struct bytes){.data = (char *)data, .size = size}, &error);
    programs_clear(&programs);
}

/* As a record of a hang under a sound checksum, and then as that entry's whole file. */
static void read_as_hang(const uint8_t *data, size_t size)
{
    struct bytes key = {.data = "key", .size = 3};
    char description[512], pattern[PATH_MAX];
    cache_write("hangs", key.data, key.size, data, size);
    hangs_recall(&key, 1, description, sizeof description);
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/clinfer/hangs/*", scratch_folder());
    if (glob(pattern, 0, NULL, &found) != 0)
        abort();
    scratch_write(found.gl_pathv[0], data, size);
    globfree(&found);
    hangs_recall(&key, 1, description, sizeof description);
}

bool fuzz_cache(const uint8_t *data, size_t size)
{
    static const struct device device = {.name = "device"};
    static char path[PATH_MAX];
    struct tuning tuning = {0};
    if (!path[0] && (setenv("XDG_CACHE_HOME", scratch_folder(), 1) != 0 ||
                     tuning_save(&device, &tuning, NULL) != CLINFER_OK ||
                     tuning_path(&device, path, NULL) != CLINFER_OK))
        abort();
    read_as_programs(data, size);
    read_as_hang(data, size);
    scratch_write(path, data, size);
    return tuning_load(&device, NULL, &tuning);
}
