/* Starting one driver in this process, without the loader, which would start them all. */
#pragma once

#include "platform/loader.h"

#include <CL/cl_icd.h>

#define MAX_ICD_PLATFORMS 8
#define MAX_PLATFORM_DEVICES 32

struct started_icd {
    char path[1024];
    cl_platform_id platforms[MAX_ICD_PLATFORMS];
    const struct _cl_icd_dispatch *calls[MAX_ICD_PLATFORMS];
    size_t platform_count;
};

/* Fills `error->why` unless the result is ICD_WORKS. A platform that lacks a function which clinfer
 * calls is left out. Drivers stay loaded: few survive dlclose. */
enum icd_state icd_start(const char *library, struct started_icd *icd, clinfer_error *error);

/* Fills at most MAX_PLATFORM_DEVICES entries, and returns how many. */
size_t icd_list_devices(const struct started_icd *icd, size_t platform, cl_device_id *devices);
