/* What is known about one OpenCL device. Plain data: the probe process sends it as it is. */
#pragma once

#include "base/bytes.h"
#include "platform/pci.h"

#include <stdbool.h>
#include <stdint.h>

enum driver {
    DRIVER_OTHER,
    DRIVER_AMD_APP,
    DRIVER_CLOVER,
    DRIVER_RUSTICL,
    DRIVER_NVIDIA,
    DRIVER_INTEL,
    DRIVER_POCL,
};

enum amd_stack {
    AMD_STACK_NONE,
    AMD_STACK_ROCM,
    AMD_STACK_PAL,
    AMD_STACK_ORCA,
};

enum device_type {
    DEVICE_OTHER,
    DEVICE_CPU,
    DEVICE_GPU,
};

struct device {
    char library[1024];      /* the ICD that serves it */
    uint32_t platform_index; /* within that ICD */
    uint32_t index;          /* within the platform */
    enum driver driver;
    enum amd_stack amd_stack;
    enum device_type type;
    char platform_name[128];
    char name[256], board[256], driver_version[128];
    char version[128];                  /* CL_DEVICE_VERSION */
    char pci_address[PCI_ADDRESS_SIZE]; /* "0000:03:00.0", or empty */
    char gfx[16];                       /* of the chip: "gfx1031", or empty */
    char override_gfx[16];              /* what ROCm takes it for, if that is another chip */
    uint32_t vendor_id;
    uint32_t pci_id;            /* the PCI device id; 0 if unknown */
    uint32_t nvidia_capability; /* 61 for 6.1; 0 on other drivers */
    uint32_t matrix_lanes;      /* of a subgroup in Intel's matrix extension; 0 without it */
    uint32_t compute_units;
    bool integrated;
    bool has_fp16;                /* cl_khr_fp16, which clinfer itself does not need */
    bool integer_dot;             /* has cl_khr_integer_dot_product for packed bytes */
    bool integer_dot_accelerated; /* for signed packed bytes */
    uint64_t max_group_size, local_memory, global_memory, max_allocation;
    uint64_t unreported_memory; /* that its driver allocates from, beyond `global_memory` */
    uint64_t free_memory;       /* when listed; 0 if neither the driver nor the kernel tells */
    uint64_t files_hash;        /* of the identity of every library that its driver loads */
};

static inline uint64_t device_memory(const struct device *device)
{
    return device->global_memory + device->unreported_memory;
}

/* The gfx target that its driver compiles for. */
static inline const char *device_target(const struct device *device)
{
    return device->override_gfx[0] ? device->override_gfx : device->gfx;
}

/* As --platform spells it: "amd-app", "rusticl", ... */
const char *driver_id(enum driver driver);
bool driver_is_mesa(enum driver driver);
/* "ROCm", "PAL", "Orca" or "". */
const char *amd_stack_name(enum amd_stack stack);

enum driver driver_from_platform(const char *name);
/* A guess from the name of an ICD's library, for a driver that does not start. */
enum driver driver_from_library(const char *library);
/* Derives `amd_stack` and the gfx targets from the driver, the texts and the PCI id, and marks
 * known APUs integrated. */
void device_identify(struct device *device);
bool device_is_same_platform(const struct device *a, const struct device *b);
/* Whether they are known to be one piece of hardware. */
bool device_is_same_card(const struct device *a, const struct device *b);

/* Whether an OpenCL driver reads this variable. */
bool driver_owns_variable(const char *name);
/* Appends text that changes with the values of those variables. */
void driver_variables_cache_key(struct bytes *key);
/* Appends text that changes with the device, its driver's files and version, and the variables. */
void device_cache_key(const struct device *device, struct bytes *key);
