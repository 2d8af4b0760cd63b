#include "platform/listing.h"

#include "base/cache.h"
#include "base/sizes.h"
#include "platform/pci.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Vendors' queries, and Khronos's newer ones, which older headers lack. */
enum {
    QUERY_DOT_CAPABILITIES = 0x1073,
    QUERY_DOT_PACKED_ACCELERATION = 0x1075,
    QUERY_INTEL_SUBGROUP_SIZES = 0x4108,
    QUERY_NVIDIA_MAJOR = 0x4000,
    QUERY_NVIDIA_MINOR = 0x4001,
    QUERY_NVIDIA_BUS = 0x4008,
    QUERY_NVIDIA_SLOT = 0x4009,
    QUERY_NVIDIA_DOMAIN = 0x400a,
    QUERY_AMD_PCI_ID = 0x4034,
    QUERY_AMD_TOPOLOGY = 0x4037,
    QUERY_AMD_BOARD = 0x4038,
    QUERY_AMD_FREE_MEMORY = 0x4039,
    QUERY_PCI_BUS = 0x410f,
};

/* A device, or if that is NULL a platform. */
struct subject {
    const struct _cl_icd_dispatch *cl;
    cl_platform_id platform;
    cl_device_id device;
};

static bool query(const struct subject *subject, cl_uint name, void *value, size_t size,
                  size_t *needed)
{
    if (subject->device)
        return subject->cl->clGetDeviceInfo(subject->device, name, size, value, needed) == 0;
    return subject->cl->clGetPlatformInfo(subject->platform, name, size, value, needed) == 0;
}

/* Of any width up to 64 bits; 0 if the driver does not answer. */
static uint64_t query_number(const struct subject *subject, cl_uint name, size_t size)
{
    uint64_t value = 0;
    return query(subject, name, &value, size, NULL) ? value : 0;
}

static uint32_t query_u32(const struct subject *subject, cl_uint name)
{
    return (uint32_t)query_number(subject, name, sizeof(cl_uint));
}

static char *query_long_text(const struct subject *subject, cl_uint name)
{
    size_t size = 0;
    char *text = query(subject, name, NULL, 0, &size) && size < MIB ? calloc(size + 1, 1) : NULL;
    if (text && !query(subject, name, text, size, NULL))
        text[0] = '\0';
    return text;
}

static void query_text(const struct subject *subject, cl_uint name, char *out, size_t size)
{
    char *text = query_long_text(subject, name);
    const char *start = text ? text + strspn(text, " ") : "";
    size_t length = strlen(start);
    while (length > 0 && start[length - 1] == ' ')
        length--;
    bool fits = length < size;
    snprintf(out, size, "%.*s%s", (int)(fits ? length : size - sizeof "..."), start,
             fits ? "" : "...");
    free(text);
}

static void describe_amd(const struct subject *subject, struct device *device)
{
    query_text(subject, QUERY_AMD_BOARD, device->board, sizeof device->board);
    device->pci_id = query_u32(subject, QUERY_AMD_PCI_ID);
    struct {
        cl_uint kind; /* 1 is PCI Express */
        cl_uchar unused[17], bus, slot, function;
    } place;
    if (query(subject, QUERY_AMD_TOPOLOGY, &place, sizeof place, NULL) && place.kind == 1)
        snprintf(device->pci_address, sizeof device->pci_address, "%02x:%02x.%x", place.bus,
                 place.slot, place.function);
    size_t free_kibibytes[4] = {0};
    if (query(subject, QUERY_AMD_FREE_MEMORY, free_kibibytes, sizeof free_kibibytes, NULL))
        device->free_memory = (uint64_t)free_kibibytes[0] * KIB;
}

static void describe_nvidia(const struct subject *subject, struct device *device)
{
    device->nvidia_capability =
        query_u32(subject, QUERY_NVIDIA_MAJOR) * 10 + query_u32(subject, QUERY_NVIDIA_MINOR);
    cl_uint bus;
    if (query(subject, QUERY_NVIDIA_BUS, &bus, sizeof bus, NULL))
        pci_write_address(device->pci_address, query_u32(subject, QUERY_NVIDIA_DOMAIN), bus,
                          query_u32(subject, QUERY_NVIDIA_SLOT), 0);
}

static void describe_integer_dot(const struct subject *subject, struct device *device)
{
    const uint64_t packed_bytes = 1;
    device->integer_dot =
        query_number(subject, QUERY_DOT_CAPABILITIES, sizeof(cl_bitfield)) & packed_bytes;
    cl_bool accelerated[6] = {0}; /* the first is for signed operands */
    query(subject, QUERY_DOT_PACKED_ACCELERATION, accelerated, sizeof accelerated, NULL);
    device->integer_dot_accelerated = device->integer_dot && accelerated[0];
}

static void describe_extensions(const struct subject *subject, struct device *device)
{
    char *extensions = query_long_text(subject, CL_DEVICE_EXTENSIONS);
    if (!extensions)
        return;
    device->has_fp16 = strstr(extensions, "cl_khr_fp16") != NULL;
    if (strstr(extensions, "cl_amd_device_attribute_query"))
        describe_amd(subject, device);
    if (device->driver == DRIVER_NVIDIA)
        describe_nvidia(subject, device);
    if (strstr(extensions, "cl_khr_integer_dot_product"))
        describe_integer_dot(subject, device);
    size_t lanes[8]; /* the extension takes the smallest, which comes first */
    if (strstr(extensions, "cl_intel_subgroup_matrix_multiply_accumulate") &&
        query(subject, QUERY_INTEL_SUBGROUP_SIZES, lanes, sizeof lanes, NULL))
        device->matrix_lanes = (uint32_t)lanes[0];
    cl_uint place[4];
    if (strstr(extensions, "cl_khr_pci_bus_info") &&
        query(subject, QUERY_PCI_BUS, place, sizeof place, NULL))
        pci_write_address(device->pci_address, place[0], place[1], place[2], place[3]);
    free(extensions);
}

static void describe_device(const struct subject *subject, struct device *device)
{
    query_text(subject, CL_DEVICE_NAME, device->name, sizeof device->name);
    query_text(subject, CL_DRIVER_VERSION, device->driver_version, sizeof device->driver_version);
    query_text(subject, CL_DEVICE_VERSION, device->version, sizeof device->version);
    /* A simulator claims every type. */
    uint64_t type = query_number(subject, CL_DEVICE_TYPE, sizeof(cl_device_type));
    device->type = type & CL_DEVICE_TYPE_CPU   ? DEVICE_CPU
                   : type & CL_DEVICE_TYPE_GPU ? DEVICE_GPU
                                               : DEVICE_OTHER;
    device->vendor_id = query_u32(subject, CL_DEVICE_VENDOR_ID);
    device->compute_units = query_u32(subject, CL_DEVICE_MAX_COMPUTE_UNITS);
    device->max_group_size = query_number(subject, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
    device->local_memory = query_number(subject, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
    device->global_memory = query_number(subject, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong));
    device->max_allocation = query_number(subject, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong));
    device->integrated =
        device->type == DEVICE_GPU && query_u32(subject, CL_DEVICE_HOST_UNIFIED_MEMORY);
    describe_extensions(subject, device);
    device_identify(device);
}

static int add_loaded_file(struct dl_phdr_info *info, size_t size, void *sum)
{
    (void)size;
    if (info->dlpi_name[0] != '/')
        return 0;
    struct bytes identity = {0};
    cache_key_add_file(&identity, info->dlpi_name);
    *(uint64_t *)sum += XXH3_64bits(identity.data, identity.size);
    bytes_free(&identity);
    return 0;
}

static void describe_platform(const struct started_icd *icd, size_t index,
                              struct platform *platform, struct bytes *devices)
{
    struct subject subject = {icd->calls[index], icd->platforms[index], NULL};
    query_text(&subject, CL_PLATFORM_NAME, platform->name, sizeof platform->name);
    query_text(&subject, CL_PLATFORM_VENDOR, platform->vendor, sizeof platform->vendor);
    query_text(&subject, CL_PLATFORM_VERSION, platform->version, sizeof platform->version);
    platform->driver = driver_from_platform(platform->name);
    cl_device_id ids[MAX_PLATFORM_DEVICES];
    platform->device_count = icd_list_devices(icd, index, ids);
    uint64_t files_hash = 0;
    dl_iterate_phdr(add_loaded_file, &files_hash);
    for (size_t i = 0; i < platform->device_count; i++) {
        struct device device = {.platform_index = (uint32_t)index,
                                .index = (uint32_t)i,
                                .driver = platform->driver,
                                .files_hash = files_hash};
        memcpy(device.library, icd->path, sizeof device.library);
        memcpy(device.platform_name, platform->name, sizeof device.platform_name);
        subject.device = ids[i];
        describe_device(&subject, &device);
        bytes_append(devices, &device, sizeof device);
    }
}

void listing_make(const char *library, struct bytes *reply)
{
    struct started_icd icd;
    clinfer_error error = {0};
    struct listing listing = {.state = icd_start(library, &icd, &error)};
    memcpy(listing.path, icd.path, sizeof listing.path);
    memcpy(listing.problem, error.why, sizeof listing.problem);
    listing.platform_count = icd.platform_count;
    struct bytes devices = {0};
    for (size_t i = 0; i < icd.platform_count; i++)
        describe_platform(&icd, i, &listing.platforms[i], &devices);
    bytes_append(reply, &listing, sizeof listing);
    bytes_append(reply, devices.data, devices.size);
    reply->failed |= devices.failed;
    bytes_free(&devices);
}
