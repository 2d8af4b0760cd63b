#include "platform/icd.h"

#include "base/sizes.h"
#include "base/text.h"
#include "platform/dispatch.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

/* Under cl_khr_icd 2.0 the first entry of a driver's own table holds this tag, and calls go
 * through a table that the loader fills and attaches to the platform. */
#if INTPTR_MAX == INT32_MAX
#define LOADER_MANAGED_TAG 0x434C3331
#else
#define LOADER_MANAGED_TAG 0x4F50454E434C3331
#endif

struct platform_object {
    const struct _cl_icd_dispatch *own, *attached;
};

typedef void *(*find_extension_call)(const char *name);
typedef cl_int (*attach_call)(cl_platform_id platform, void *table);
typedef cl_int (*list_platforms_call)(cl_uint limit, cl_platform_id *platforms, cl_uint *count);

/* Both loaders attach a plain dispatch table, so CLBlast's calls through either find ours. The
 * driver keeps it for the life of the process. */
static const struct _cl_icd_dispatch *attach_table(cl_platform_id platform,
                                                   find_extension_call find_extension)
{
    find_platform_call find =
        (find_platform_call)find_extension("clIcdGetFunctionAddressForPlatformKHR");
    attach_call attach = (attach_call)find_extension("clIcdSetPlatformDispatchDataKHR");
    struct _cl_icd_dispatch *table = find && attach ? calloc(1, sizeof *table) : NULL;
    if (!table)
        return NULL;
    dispatch_fill(table, platform, find);
    if (attach(platform, table) == CL_SUCCESS)
        return table;
    free(table);
    return NULL;
}

static const struct _cl_icd_dispatch *calls_of(cl_platform_id platform,
                                               find_extension_call find_extension)
{
    const struct platform_object *object = (const struct platform_object *)platform;
    if (!object || !object->own)
        return NULL;
    if ((intptr_t)object->own->clGetPlatformIDs != LOADER_MANAGED_TAG)
        return object->own;
    return object->attached ? object->attached : attach_table(platform, find_extension);
}

static void note_path(void *handle, struct started_icd *icd)
{
    const struct link_map *map = NULL;
    char resolved[PATH_MAX];
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && realpath(map->l_name, resolved))
        STORE(icd->path, resolved);
}

enum icd_state icd_start(const char *library, struct started_icd *icd, clinfer_error *error)
{
    *icd = (struct started_icd){0};
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) {
        error_set(error, CLINFER_ERROR_DEVICE, library, "%s", dlerror());
        return ICD_LOAD_FAILED;
    }
    note_path(handle, icd);
    find_extension_call find = (find_extension_call)dlsym(handle, "clGetExtensionFunctionAddress");
    list_platforms_call list = find ? (list_platforms_call)find("clIcdGetPlatformIDsKHR") : NULL;
    if (!list) {
        error_set(error, CLINFER_ERROR_DEVICE, library, "the library is not an OpenCL driver");
        return ICD_NOT_A_DRIVER;
    }
    cl_platform_id platforms[MAX_ICD_PLATFORMS] = {0};
    cl_uint count = 0;
    cl_int status = list(0, NULL, &count);
    count = (cl_uint)size_min(count, MAX_ICD_PLATFORMS);
    if (status == CL_SUCCESS && count > 0)
        status = list(count, platforms, NULL);
    const char *gap = NULL;
    for (size_t i = 0; i < count && status == CL_SUCCESS; i++) {
        const struct _cl_icd_dispatch *calls = calls_of(platforms[i], find);
        if (!calls || (gap = dispatch_find_gap(calls)))
            continue;
        icd->platforms[icd->platform_count] = platforms[i];
        icd->calls[icd->platform_count++] = calls;
    }
    if (icd->platform_count > 0)
        return ICD_WORKS;
    if (gap) {
        error_set(error, CLINFER_ERROR_DEVICE, library,
                  "the driver lacks %s, which is part of OpenCL 1.0", gap);
        return ICD_NO_PLATFORM;
    }
    error_set(error, CLINFER_ERROR_DEVICE, library, "the driver offers no platform (status %d)",
              status);
    return ICD_NO_PLATFORM;
}

size_t icd_list_devices(const struct started_icd *icd, size_t platform, cl_device_id *devices)
{
    cl_uint found = 0;
    cl_int status = icd->calls[platform]->clGetDeviceIDs(
        icd->platforms[platform], CL_DEVICE_TYPE_ALL, MAX_PLATFORM_DEVICES, devices, &found);
    return status == CL_SUCCESS ? size_min(found, MAX_PLATFORM_DEVICES) : 0;
}
