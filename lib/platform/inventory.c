#include "platform/inventory.h"

#include "base/cache.h"
#include "base/reader.h"
#include "base/text.h"
#include "platform/amd.h"
#include "platform/cards.h"
#include "platform/causes.h"
#include "platform/hangs.h"
#include "platform/listing.h"
#include "platform/memory.h"
#include "platform/pci.h"
#include "platform/process.h"

#include <stdlib.h>
#include <string.h>

#define LISTING_SECONDS 15.0

struct survey {
    struct inventory *inventory;
    size_t platform_capacity, device_capacity;
    bool fresh, out_of_memory, at_limit;
    double time_limit;
    struct process processes[MAX_ICDS];
    struct pci_gpu gpus[MAX_PCI_GPUS];
    size_t gpu_count;
};

/* Where a bare name leads is not known before it loads, but installing any library rewrites the
 * dynamic linker's cache. */
static void make_hang_key(const struct icd *icd, struct bytes *key)
{
    bytes_printf(key, "listing %s\n", icd->library);
    cache_key_add_file(key, strchr(icd->library, '/') ? icd->library : "/etc/ld.so.cache");
    driver_variables_cache_key(key);
}

/* No probe contains a crash of the kernel, which starting ROCm on Hawaii can cause. Where ROCm has
 * another card to serve, its owner's choice stands. */
static bool is_rocm_on_hawaii(const struct survey *survey, const struct icd *icd)
{
    size_t amd = 0, hawaii = 0;
    for (size_t i = 0; i < survey->gpu_count; i++) {
        const struct pci_gpu *gpu = &survey->gpus[i];
        if (gpu->vendor_id != PCI_VENDOR_AMD || strcmp(gpu->kernel_driver, "amdgpu") != 0)
            continue;
        amd++;
        hawaii += strcmp(amd_chip_with_id(gpu->device_id)->name, "Hawaii") == 0;
    }
    return hawaii > 0 && hawaii == amd && strstr(icd->library, "libamdocl64") &&
           !strstr(icd->library, "amdgpu-pro");
}

static void start_listing(struct survey *survey, struct icd *icd, struct process *process)
{
    if (is_rocm_on_hawaii(survey, icd)) {
        icd->state = ICD_WITHHELD;
        STORE(icd->problem,
              "ROCm can crash the kernel on a Hawaii card, so clinfer leaves it alone");
        return;
    }
    if (strstr(icd->library, XILINX_LIBRARY)) {
        icd->state = ICD_WITHHELD;
        STORE(icd->problem, "the runtime of AMD's NPUs and FPGAs runs no OpenCL C");
        return;
    }
    struct bytes key = {0}, name = {0};
    make_hang_key(icd, &key);
    bytes_append_text(&name, icd->library);
    clinfer_error error = {0};
    if (key.failed || name.failed)
        survey->out_of_memory = true;
    else if (survey->inventory->loader.kind == LOADER_NONE)
        STORE(icd->problem, "there is no OpenCL loader");
    else if (!survey->fresh &&
             hangs_recall(&key, survey->time_limit, icd->problem, sizeof icd->problem))
        icd->state = ICD_HUNG;
    else if (process_start(process, &error) != CLINFER_OK)
        STORE(icd->problem, error.why);
    else
        process_send(process, MESSAGE_LIST, &name, survey->time_limit);
    survey->out_of_memory |= error.status == CLINFER_ERROR_MEMORY;
    bytes_free(&name);
    bytes_free(&key);
}

static bool is_dropped_duplicate(const struct inventory *inventory, size_t index)
{
    for (size_t i = 0; i < index && inventory->loader.kind == LOADER_KHRONOS; i++)
        if (inventory->icds[i].state == ICD_WORKS &&
            strcmp(inventory->icds[i].path, inventory->icds[index].path) == 0)
            return true;
    return false;
}

static void add_platform(struct survey *survey, size_t icd, struct platform platform,
                         struct reader *reader)
{
    struct inventory *inventory = survey->inventory;
    size_t count = size_min(platform.device_count, MAX_PLATFORM_DEVICES);
    if (!array_reserve(&inventory->platforms, &survey->platform_capacity,
                       inventory->platform_count + 1, sizeof platform) ||
        !array_reserve(&inventory->devices, &survey->device_capacity,
                       inventory->device_count + count, sizeof(struct device))) {
        survey->out_of_memory = true;
        return;
    }
    survey->at_limit |= count == MAX_PLATFORM_DEVICES;
    platform.icd = icd;
    platform.first_device = inventory->device_count;
    platform.device_count = count;
    inventory->platforms[inventory->platform_count++] = platform;
    for (size_t i = 0; i < count; i++)
        reader_copy(reader, &inventory->devices[inventory->device_count++], sizeof(struct device));
}

static void add_listing(struct survey *survey, size_t index, const struct bytes *reply)
{
    struct icd *icd = &survey->inventory->icds[index];
    struct reader reader = {.data = (const unsigned char *)reply->data, .size = reply->size};
    struct listing listing;
    reader_copy(&reader, &listing, sizeof listing);
    survey->at_limit |= listing.platform_count == MAX_ICD_PLATFORMS;
    icd->state = listing.state;
    memcpy(icd->path, listing.path, sizeof icd->path - 1);
    memcpy(icd->problem, listing.problem, sizeof icd->problem - 1);
    if (is_dropped_duplicate(survey->inventory, index)) {
        icd->state = ICD_DUPLICATE;
        STORE(icd->problem, "the same library is already registered");
        return;
    }
    for (size_t i = 0; i < size_min(listing.platform_count, MAX_ICD_PLATFORMS); i++)
        add_platform(survey, index, listing.platforms[i], &reader);
}

static void finish_listing(struct survey *survey, size_t index)
{
    struct icd *icd = &survey->inventory->icds[index];
    struct process *process = &survey->processes[index];
    struct bytes reply = {0}, key = {0};
    enum message_kind kind = MESSAGE_ERROR;
    enum process_result result = process_receive(process, &kind, &reply);
    process_stop(process);
    memcpy(icd->output, process->last_output, sizeof icd->output);
    if (result != PROCESS_ANSWERED) {
        icd->state = result == PROCESS_HUNG ? ICD_HUNG : ICD_CRASHED;
        memcpy(icd->problem, process->description, sizeof icd->problem);
    } else if (kind == MESSAGE_REPLY) {
        add_listing(survey, index, &reply);
    }
    survey->out_of_memory |= reply.failed || (result == PROCESS_ANSWERED && kind != MESSAGE_REPLY);
    if (result == PROCESS_HUNG && !survey->fresh) {
        make_hang_key(icd, &key);
        hangs_remember(&key, survey->time_limit, icd->problem);
    }
    bytes_free(&key);
    bytes_free(&reply);
}

/* ocl-icd puts first the platform with most GPUs, then most CPUs, then most devices. */
static size_t sort_weight(const struct inventory *inventory, const struct platform *platform)
{
    const size_t base = MAX_PLATFORM_DEVICES + 1;
    size_t weight = platform->device_count;
    for (size_t i = 0; i < platform->device_count; i++) {
        enum device_type type = inventory->devices[platform->first_device + i].type;
        weight += type == DEVICE_GPU ? base * base : type == DEVICE_CPU ? base : 0;
    }
    return weight;
}

/* By insertion, because equal platforms must keep their order. */
static void sort_platforms(struct inventory *inventory)
{
    const char *order = getenv("OCL_ICD_PLATFORM_SORT");
    if (inventory->loader.kind != LOADER_OCL_ICD || (order && strcmp(order, "none") == 0))
        return;
    struct platform *platforms = inventory->platforms;
    for (size_t i = 1; i < inventory->platform_count; i++) {
        struct platform moving = platforms[i];
        size_t place = i, weight = sort_weight(inventory, &moving);
        for (; place > 0 && sort_weight(inventory, &platforms[place - 1]) < weight; place--)
            platforms[place] = platforms[place - 1];
        platforms[place] = moving;
    }
}

static void complete_devices(const struct survey *survey)
{
    for (size_t i = 0; i < survey->inventory->device_count; i++) {
        struct device *device = &survey->inventory->devices[i];
        if (device->type != DEVICE_GPU)
            continue;
        card_find(device, survey->gpus, survey->gpu_count);
        memory_complete(device);
    }
}

clinfer_status inventory_take(struct inventory *inventory, bool fresh, const struct logger *logger,
                              clinfer_error *error)
{
    *inventory = (struct inventory){.icds = calloc(MAX_ICDS, sizeof(struct icd))};
    struct survey *survey = inventory->icds ? calloc(1, sizeof *survey) : NULL;
    if (!survey) {
        inventory_free(inventory);
        return FAIL_MEMORY(error, "listing devices");
    }
    survey->inventory = inventory;
    survey->fresh = fresh;
    survey->time_limit = process_time_limit(LISTING_SECONDS);
    survey->gpu_count = pci_list_gpus(pci_root(), survey->gpus);
    loader_identify(&inventory->loader);
    log_debug(logger, "OpenCL loader: %s%s", inventory->loader.path, inventory->loader.problem);
    inventory->icd_count = loader_list_icds(&inventory->loader, inventory->icds);
    /* All start at once, so that start-up costs the slowest driver and not the sum. */
    for (size_t i = 0; i < inventory->icd_count; i++)
        if (inventory->icds[i].state == ICD_NOT_STARTED)
            start_listing(survey, &inventory->icds[i], &survey->processes[i]);
    for (size_t i = 0; i < inventory->icd_count; i++) {
        const struct icd *icd = &inventory->icds[i];
        survey->out_of_memory |= icd->out_of_memory;
        if (survey->processes[i].id != 0)
            finish_listing(survey, i);
        log_debug(logger, "driver %s: %s", icd->library[0] ? icd->library : icd->file,
                  icd->state == ICD_WORKS ? "starts" : icd->problem);
    }
    complete_devices(survey);
    if (survey->at_limit || inventory->icd_count == MAX_ICDS || survey->gpu_count == MAX_PCI_GPUS)
        log_warning(logger,
                    "clinfer sees at most %d drivers, %d platforms a driver, %d devices a platform "
                    "and %d GPUs, and leaves out any more; OCL_ICD_VENDORS and the drivers' own "
                    "variables choose among them",
                    MAX_ICDS, MAX_ICD_PLATFORMS, MAX_PLATFORM_DEVICES, MAX_PCI_GPUS);
    bool out_of_memory = survey->out_of_memory;
    free(survey);
    if (out_of_memory) {
        inventory_free(inventory);
        return FAIL_MEMORY(error, "listing devices");
    }
    sort_platforms(inventory);
    return CLINFER_OK;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    free(inventory->icds);
    free(inventory->platforms);
    free(inventory->devices);
    *inventory = (struct inventory){0};
}
