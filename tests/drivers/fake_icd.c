/* The fake driver's platform and devices. */
#include "tests/drivers/fake_icd.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOADER_MANAGED_TAG 0x4F50454E434C3331

struct object {
    const struct _cl_icd_dispatch *calls;
    const void *attached;
};

/* Where an answer goes. */
struct answer {
    size_t room;
    void *value;
    size_t *needed;
};

const struct _cl_icd_dispatch *pocl;
cl_device_id pocl_device;
struct _cl_icd_dispatch calls;

static struct _cl_icd_dispatch tag_only;
static cl_platform_id pocl_platform;
static struct object platform, devices[MAX_FAKE_DEVICES];

static cl_int give(struct answer answer, const void *value, size_t size)
{
    if (answer.value && answer.room < size)
        return CL_INVALID_VALUE;
    if (answer.value)
        memcpy(answer.value, value, size);
    if (answer.needed)
        *answer.needed = size;
    return CL_SUCCESS;
}

static cl_int give_text(struct answer answer, const char *text)
{
    return text ? give(answer, text, strlen(text) + 1) : CL_INVALID_VALUE;
}

static cl_int give_number(struct answer answer, uint64_t value, size_t size)
{
    return give(answer, &value, size);
}

static cl_int get_platform_info(cl_platform_id unused, cl_platform_info name, size_t room,
                                void *value, size_t *needed)
{
    (void)unused;
    struct answer answer = {room, value, needed};
    switch (name) {
    case CL_PLATFORM_NAME:
        return give_text(answer, setting(WHOLE_PLATFORM, "name"));
    case CL_PLATFORM_VENDOR:
        return give_text(answer, setting(WHOLE_PLATFORM, "vendor"));
    case CL_PLATFORM_VERSION:
        return give_text(answer, setting(WHOLE_PLATFORM, "version"));
    case CL_PLATFORM_EXTENSIONS:
        return give_text(answer, "cl_khr_icd");
    default:
        return pocl->clGetPlatformInfo(pocl_platform, name, room, value, needed);
    }
}

static cl_device_type type_of(int device)
{
    return setting_number(device, "type", CL_DEVICE_TYPE_GPU);
}

static cl_int get_devices(cl_platform_id unused, cl_device_type type, cl_uint room,
                          cl_device_id *found, cl_uint *count)
{
    (void)unused;
    const char *needs = setting(WHOLE_PLATFORM, "gallium"), *enabled = getenv("RUSTICL_ENABLE");
    bool hidden = (needs && !(enabled && strstr(enabled, needs))) || misbehave("listing");
    cl_uint total = 0;
    for (int i = 0; i < MAX_FAKE_DEVICES && setting(i, "device") && !hidden; i++) {
        if (!(type & (type_of(i) | CL_DEVICE_TYPE_DEFAULT)))
            continue;
        if (found && total < room)
            found[total] = (cl_device_id)&devices[i];
        total++;
    }
    if (count)
        *count = total;
    return total ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int give_address(struct answer answer, int device, cl_device_info name)
{
    cl_uint bus = (cl_uint)setting_number(device, "bus", 0);
    if (name == CL_DEVICE_PCI_BUS_INFO_KHR)
        return give(answer, (cl_uint[]){(cl_uint)setting_number(device, "domain", 0), bus, 0, 0},
                    4 * sizeof(cl_uint));
    unsigned char topology[24] = {[0] = 1, [21] = (unsigned char)bus};
    return give(answer, topology, sizeof topology);
}

static cl_int get_device_info(cl_device_id id, cl_device_info name, size_t room, void *value,
                              size_t *needed)
{
    static const struct {
        cl_device_info name;
        const char *key;
        size_t size; /* 0 for text */
    } keys[] = {
        {CL_DEVICE_NAME, "device", 0},
        {CL_DEVICE_BOARD_NAME_AMD, "board", 0},
        {CL_DEVICE_VERSION, "version", 0},
        {CL_DEVICE_OPENCL_C_VERSION, "language", 0},
        {CL_DEVICE_EXTENSIONS, "extensions", 0},
        {CL_DRIVER_VERSION, "driver", 0},
        {CL_DEVICE_VENDOR_ID, "vendor_id", sizeof(cl_uint)},
        {CL_DEVICE_PCIE_ID_AMD, "pci_id", sizeof(cl_uint)},
        {CL_DEVICE_MAX_COMPUTE_UNITS, "compute_units", sizeof(cl_uint)},
        {CL_DEVICE_HOST_UNIFIED_MEMORY, "integrated", sizeof(cl_bool)},
        {CL_DEVICE_GLOBAL_MEM_SIZE, "memory", sizeof(cl_ulong)},
        {CL_DEVICE_MAX_MEM_ALLOC_SIZE, "max_allocation", sizeof(cl_ulong)},
        {CL_DEVICE_MAX_WORK_GROUP_SIZE, "max_group", sizeof(size_t)},
    };
    if (id == pocl_device)
        return pocl->clGetDeviceInfo(id, name, room, value, needed);
    struct answer answer = {room, value, needed};
    int device = (int)((struct object *)id - devices);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (keys[i].name == name && setting(device, keys[i].key))
            return keys[i].size
                       ? give_number(answer, setting_number(device, keys[i].key, 0), keys[i].size)
                       : give_text(answer, setting(device, keys[i].key));
    if (name == CL_DEVICE_TYPE)
        return give_number(answer, type_of(device), sizeof(cl_device_type));
    if (name == CL_DEVICE_PLATFORM)
        return give_number(answer, (uintptr_t)&platform, sizeof(cl_platform_id));
    if (name == CL_DEVICE_PCI_BUS_INFO_KHR || name == CL_DEVICE_TOPOLOGY_AMD)
        return give_address(answer, device, name);
    return pocl->clGetDeviceInfo(pocl_device, name, room, value, needed);
}

/* Two users of one LLVM abort the process when the second starts. */
static void clash_with_other_driver(void)
{
    const char *other = setting(WHOLE_PLATFORM, "clashes_with");
    if (other && dlopen(other, RTLD_LAZY | RTLD_NOLOAD)) {
        fputs("LLVM ERROR: inconsistency in registered CommandLine options\n", stderr);
        abort();
    }
}

static bool start(void)
{
    settings_load();
    clash_with_other_driver();
    if (setting(WHOLE_PLATFORM, "chatter"))
        puts(setting(WHOLE_PLATFORM, "chatter"));
    void *library = dlopen("libpocl.so.2", RTLD_LAZY);
    void *(*find)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    clIcdGetPlatformIDsKHR_fn list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    if (!list || list(1, &pocl_platform, NULL) != CL_SUCCESS)
        return false;
    pocl = ((struct object *)pocl_platform)->calls;
    pocl->clGetDeviceIDs(pocl_platform, CL_DEVICE_TYPE_ALL, 1, &pocl_device, NULL);
    calls = *pocl;
    calls.clGetPlatformInfo = get_platform_info;
    calls.clGetDeviceIDs = get_devices;
    calls.clGetDeviceInfo = get_device_info;
    intercept_work();
    if (setting(WHOLE_PLATFORM, "lacks_flush"))
        calls.clFlush = NULL;
    intercept_deaths();
    uint64_t tag = LOADER_MANAGED_TAG;
    memcpy((void *)&tag_only.clGetPlatformIDs, &tag, sizeof tag_only.clGetPlatformIDs);
    platform.calls = setting(WHOLE_PLATFORM, "loader_managed") ? &tag_only : &calls;
    for (size_t i = 0; i < MAX_FAKE_DEVICES; i++)
        devices[i].calls = platform.calls;
    return true;
}

static cl_int get_platforms(cl_uint room, cl_platform_id *found, cl_uint *count)
{
    if (!pocl && !start())
        return CL_PLATFORM_NOT_FOUND_KHR;
    if (found && room > 0)
        *found = (cl_platform_id)&platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

static void *find_for_platform(cl_platform_id unused, const char *name)
{
    (void)unused;
#define OFFER(call)                                                                                \
    if (strcmp(name, #call) == 0)                                                                  \
    return (void *)calls.call
    /* What clinfer calls, and one of OpenCL 2.0 that it does not. */
    OFFER(clGetPlatformInfo);
    OFFER(clGetDeviceIDs);
    OFFER(clGetDeviceInfo);
    OFFER(clCreateContext);
    OFFER(clCreateCommandQueue);
    OFFER(clCreateBuffer);
    OFFER(clCreateProgramWithSource);
    OFFER(clCreateProgramWithBinary);
    OFFER(clBuildProgram);
    OFFER(clGetProgramInfo);
    OFFER(clCreateKernel);
    OFFER(clSetKernelArg);
    OFFER(clEnqueueNDRangeKernel);
    OFFER(clEnqueueReadBuffer);
    OFFER(clReleaseMemObject);
    OFFER(clReleaseKernel);
    OFFER(clReleaseProgram);
    OFFER(clEnqueueCopyBuffer);
    OFFER(clEnqueueWriteBuffer);
    OFFER(clFinish);
    OFFER(clFlush);
    OFFER(clGetEventProfilingInfo);
    OFFER(clGetMemObjectInfo);
    OFFER(clGetProgramBuildInfo);
    OFFER(clReleaseCommandQueue);
    OFFER(clReleaseContext);
    OFFER(clReleaseEvent);
    OFFER(clRetainMemObject);
    OFFER(clRetainProgram);
    OFFER(clGetCommandQueueInfo);
    OFFER(clSVMAlloc);
    return NULL;
}

static cl_int attach(cl_platform_id unused, void *table)
{
    (void)unused;
    platform.attached = table;
    return CL_SUCCESS;
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name)
{
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0                  ? (void *)get_platforms
           : strcmp(name, "clGetPlatformInfo") == 0                     ? (void *)get_platform_info
           : strcmp(name, "clIcdGetFunctionAddressForPlatformKHR") == 0 ? (void *)find_for_platform
           : strcmp(name, "clIcdSetPlatformDispatchDataKHR") == 0       ? (void *)attach
                                                                        : NULL;
}
