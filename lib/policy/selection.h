/* Flags, variables, policy and facts give a choice of devices, with reasons. */
#pragma once

#include "platform/inventory.h"
#include "platform/pci.h"
#include "platform/selftest.h"
#include "platform/speed.h"
#include "policy/policy.h"

#define MAX_CHOSEN 7

/* The caller reads the variables, so that selection depends on its arguments alone. */
struct device_request {
    const char *platform, *device;                   /* flags */
    const char *platform_variable, *device_variable; /* CLINFER_* */
    const char *ggml_platform, *ggml_device;         /* GGML_OPENCL_* */
    bool forbid_fallback;
    bool no_layers; /* -ngl 0 */
};

void device_request_read_environment(struct device_request *request);
/* Whether it asks for the CPU, so that no driver needs to start. */
bool device_request_names_cpu(const struct device_request *request);

/* "no device", with the usual cause if there is one. */
const char *platform_emptiness(const struct platform *platform);

struct selection_input {
    const struct inventory *inventory;
    const struct policy *policy;
    struct device_request request;
    const struct pci_gpu *gpus;
    size_t gpu_count;
    /* Called at most once for a device, and never for one that the policy rules out. Only the
     * stages up to SELFTEST_RUN count. */
    void (*test)(void *user, const struct device *device, struct selftest *result);
    void *user;
    /* Optional. Called at most once for a device, and only for a working integrated GPU that would
     * be chosen without being named. False if the speeds cannot be had. */
    bool (*measure)(const void *measure_user, const struct device *device, struct speeds *speeds);
    const void *measure_user;
    bool test_all; /* also the devices that cannot win */
    const struct logger *logger;
};

struct candidate {
    const struct device *device;
    const struct platform *platform;
    bool tested, usable, chosen;
    bool measured;
    double cpu_lead; /* how many times as fast the CPU is, if that rules it out; else 0 */
    size_t entry;    /* if chosen: its place in the user's list, for its share of a split */
    struct selftest test;
    char reason[1200]; /* why it was chosen, or lost */
};

/* It points into the inventory. */
struct selection {
    struct candidate *candidates; /* one for each of the inventory's devices, in that order */
    size_t candidate_count;
    struct candidate *chosen[MAX_CHOSEN]; /* best first; none means the CPU */
    size_t chosen_count;
    size_t listed_count; /* entries in the user's list, broken ones included */
    bool spread;         /* the user listed them; otherwise later ones only take what overflows */
    bool fell_back;      /* the CPU stands in for a device that is broken or missing */
    char reason[1200];   /* for the first device, or for the CPU */
};

/* Fills `selection` even when the result is CLINFER_ERROR_NO_DEVICE. Always free it. */
clinfer_status selection_make(const struct selection_input *input, struct selection *selection,
                              clinfer_error *error);
void selection_free(struct selection *selection);
