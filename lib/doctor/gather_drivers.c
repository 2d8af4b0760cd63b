#include "doctor/gather.h"

#include "base/text.h"
#include "doctor/choice.h"
#include "doctor/facts.h"
#include "platform/clblast.h"
#include "platform/hangs.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define JOINT_START_SECONDS 15.0

static struct platform_facts *find_known_platform(struct snapshot *snapshot,
                                                  const struct platform *platform)
{
    for (size_t i = 0; i < snapshot->platform_count; i++)
        if (snapshot->platforms[i].icd == platform->icd &&
            strcmp(snapshot->platforms[i].platform.name, platform->name) == 0)
            return &snapshot->platforms[i];
    return NULL;
}

static void add_platform(const struct inventory *inventory, const struct platform *platform,
                         bool again, struct snapshot *snapshot)
{
    struct platform_facts *facts = again ? find_known_platform(snapshot, platform) : NULL;
    if (!facts && snapshot->platform_count < MAX_PLATFORMS && platform->icd < snapshot->icd_count) {
        facts = &snapshot->platforms[snapshot->platform_count++];
        *facts =
            (struct platform_facts){*platform, (uint32_t)platform->icd, .needs_variables = again};
    }
    for (size_t i = 0; facts && i < platform->device_count && snapshot->device_count < MAX_DEVICES;
         i++) {
        const struct device *device = &inventory->devices[platform->first_device + i];
        if (!again || !choice_find_device(snapshot, device))
            snapshot->devices[snapshot->device_count++] = (struct device_facts){
                *device, (uint32_t)(facts - snapshot->platforms), .needs_variables = again};
    }
}

/* A driver that was off before may only now say what it lacks, or die. */
static void update_icd(struct icd *icd, const struct icd *now)
{
    if (!icd->output[0])
        STORE(icd->output, now->output);
    if (icd_is_dead(icd) || !icd_is_dead(now))
        return;
    icd->state = now->state;
    snprintf(icd->problem, sizeof icd->problem, "with the variables that clinfer sets, %.960s",
             now->problem);
}

static void add_inventory(const struct inventory *inventory, bool again, struct snapshot *snapshot)
{
    if (!again) {
        snapshot->loader.loader = inventory->loader;
        snapshot->icd_count = inventory->icd_count;
    }
    for (size_t i = 0; i < inventory->icd_count && i < snapshot->icd_count; i++) {
        struct icd *icd = &snapshot->icds[i].icd;
        if (again)
            update_icd(icd, &inventory->icds[i]);
        else
            *icd = inventory->icds[i];
    }
    for (size_t i = 0; i < inventory->platform_count; i++)
        add_platform(inventory, &inventory->platforms[i], again, snapshot);
}

struct trial {
    struct device_facts *facts;
    enum selftest_stage last;
    bool wanted, started;
    pthread_t thread;
};

struct trials {
    struct snapshot *snapshot;
    struct trial each[MAX_DEVICES];
};

static void want_trial(void *user, const struct device *device, struct selftest *result)
{
    struct trials *trials = user;
    struct device_facts *facts = choice_find_device(trials->snapshot, device);
    if (facts && !facts->tested)
        trials->each[facts - trials->snapshot->devices].wanted = true;
    *result = (struct selftest){.stage = SELFTEST_RUN};
}

static void *run_trial(void *user)
{
    struct trial *trial = user;
    selftest_run(&trial->facts->device, trial->last, true, NULL, &trial->facts->test);
    trial->facts->tested = true;
    return NULL;
}

static void start_jointly(const struct device *device, struct loader_facts *loader)
{
    const struct probe_question question = {
        .job = JOINT_START_JOB, .fresh = true, .time_limit = JOINT_START_SECONDS};
    struct probe *probe = NULL;
    struct bytes names = {0};
    clinfer_error error;
    if (probe_create(device, NULL, &probe, &error) != CLINFER_OK)
        return;
    if (probe_ask(probe, &question, &names, &error) != CLINFER_OK)
        STORE(loader->joint_problem, error.why);
    enum probe_outcome outcome = probe_outcome(probe);
    loader->joint_tried = outcome != PROBE_FAILED;
    loader->joint_outcome = outcome == PROBE_CRASHED ? SELFTEST_CRASHED
                            : outcome == PROBE_HUNG  ? SELFTEST_HUNG
                                                     : SELFTEST_PASSED;
    STORE(loader->joint_platforms, names.data ? names.data : "");
    bytes_free(&names);
    probe_free(probe);
}

/* A probe process belongs to a device, so one that is known to open hosts this test. */
static void try_joint_start(struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot)
        if (icd_is_dead(&icd->icd) || (icd->icd.state == ICD_WITHHELD && !icd_is_xilinx(&icd->icd)))
            return;
    EACH_DEVICE (facts, snapshot) {
        if (facts->tested && facts->test.stage > SELFTEST_OPEN) {
            start_jointly(&facts->device, &snapshot->loader);
            return;
        }
    }
}

/* Selection knows which devices may be tested. All then run at once, so hangs do not add up. */
static clinfer_status test_devices(struct selection_input input, struct snapshot *snapshot,
                                   clinfer_error *error)
{
    struct trials trials = {.snapshot = snapshot};
    input.test = want_trial;
    input.user = &trials;
    input.measure = NULL;
    input.test_all = true;
    input.logger = NULL;
    struct selection selection;
    clinfer_error refusal;
    clinfer_status status = selection_make(&input, &selection, &refusal);
    selection_free(&selection);
    if (status == CLINFER_ERROR_MEMORY)
        return FAIL_MEMORY(error, "testing devices");
    for (size_t i = 0; i < snapshot->device_count; i++) {
        struct trial *trial = &trials.each[i];
        trial->facts = &snapshot->devices[i];
        trial->last = snapshot->software.clblast_problem[0] ? SELFTEST_RUN : SELFTEST_GEMM;
        trial->started =
            trial->wanted && pthread_create(&trial->thread, NULL, run_trial, trial) == 0;
        if (trial->wanted && !trial->started)
            run_trial(trial);
    }
    for (size_t i = 0; i < snapshot->device_count; i++)
        if (trials.each[i].started)
            pthread_join(trials.each[i].thread, NULL);
    /* A driver that is registered twice was tested once. */
    for (size_t i = 0; i < snapshot->device_count; i++) {
        struct device_facts *facts = &snapshot->devices[i];
        const struct device_facts *first = choice_find_device(snapshot, &facts->device);
        facts->tested = first->tested;
        facts->test = first->test;
    }
    return CLINFER_OK;
}

static void gather_libraries(struct snapshot *snapshot)
{
    const struct clblast *clblast;
    clinfer_error error;
    if (clblast_load(&clblast, &error) != CLINFER_OK)
        STORE(snapshot->software.clblast_problem, error.why);
    else if (strstr(clblast->path, ".so.1."))
        STORE(snapshot->software.clblast, strstr(clblast->path, ".so.1.") + strlen(".so."));
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    snapshot->loader.lacks_opencl_3 = loader && !dlsym(loader, "clCreateBufferWithProperties");
    if (loader)
        dlclose(loader);
}

clinfer_status gather_drivers(const struct selection_input *choosing, bool again,
                              struct snapshot *snapshot, clinfer_error *error)
{
    struct inventory inventory;
    struct pci_gpu gpus[MAX_PCI_GPUS];
    struct selection_input input = *choosing;
    input.inventory = &inventory;
    input.gpus = gpus;
    input.gpu_count = pci_list_gpus(pci_root(), gpus);
    hangs_forget();
    clinfer_status status = inventory_take(&inventory, true, choosing->logger, error);
    if (status != CLINFER_OK)
        return status;
    add_inventory(&inventory, again, snapshot);
    snapshot_adopt_gpus(snapshot);
    if (!again)
        gather_libraries(snapshot);
    status = test_devices(input, snapshot, error);
    if (status == CLINFER_OK && !again)
        try_joint_start(snapshot);
    if (status == CLINFER_OK)
        status = choice_record(input, snapshot, error);
    inventory_free(&inventory);
    return status;
}

clinfer_status joint_start_job(struct context *context, const void *request, size_t request_size,
                               struct bytes *reply, clinfer_error *error)
{
    (void)context, (void)request, (void)request_size;
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(clGetPlatformIDs) *list = loader ? dlsym(loader, "clGetPlatformIDs") : NULL;
    __typeof__(clGetPlatformInfo) *ask = loader ? dlsym(loader, "clGetPlatformInfo") : NULL;
    __typeof__(clGetDeviceIDs) *devices = loader ? dlsym(loader, "clGetDeviceIDs") : NULL;
    if (!list || !ask || !devices)
        return FAIL(error, CLINFER_ERROR_DEVICE, JOINT_START_JOB, "the loader cannot be used");
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0, device_count;
    if (list(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
        count = 0;
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        char name[256] = "";
        ask(platforms[i], CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
        devices(platforms[i], CL_DEVICE_TYPE_ALL, 0, NULL, &device_count);
        bytes_printf(reply, "%s\n", name);
    }
    return CLINFER_OK;
}
