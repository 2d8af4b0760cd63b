#include "platform/pci.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CLASS_DISPLAY = 0x03
};

void pci_write_address(char address[static PCI_ADDRESS_SIZE], uint64_t domain, uint64_t bus,
                       uint64_t slot, uint64_t function)
{
    snprintf(address, PCI_ADDRESS_SIZE, "%04x:%02x:%02x.%x", (unsigned)(domain & 0xffffffff),
             (unsigned)(bus & 0xff), (unsigned)(slot & 0x1f), (unsigned)(function & 7));
}

/* 0 if there is no such file. */
static uint64_t read_number(const char *folder, const char *name)
{
    return file_number(path_of("%s/%s", folder, name).text, "", 0);
}

static void read_kernel_driver(const char *folder, struct pci_gpu *gpu)
{
    char target[PATH_MAX] = "";
    if (readlink(path_of("%s/driver", folder).text, target, sizeof target - 1) > 0)
        STORE(gpu->kernel_driver, text_file_name(target));
}

static int by_address(const void *left, const void *right)
{
    const struct pci_gpu *a = left, *b = right;
    return strcmp(a->address, b->address);
}

size_t pci_list_gpus(const char *root, struct pci_gpu *gpus)
{
    DIR *directory = opendir(path_of("%s/sys/bus/pci/devices", root).text);
    if (!directory)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; count < MAX_PCI_GPUS && (entry = readdir(directory));) {
        struct path folder = path_of("%s/sys/bus/pci/devices/%s", root, entry->d_name);
        if (read_number(folder.text, "class") >> 16 != CLASS_DISPLAY)
            continue;
        struct pci_gpu *gpu = &gpus[count++];
        *gpu = (struct pci_gpu){.vendor_id = (uint32_t)read_number(folder.text, "vendor"),
                                .device_id = (uint32_t)read_number(folder.text, "device")};
        STORE(gpu->address, entry->d_name);
        read_kernel_driver(folder.text, gpu);
    }
    closedir(directory);
    qsort(gpus, count, sizeof *gpus, by_address);
    return count;
}

bool pci_read_memory(const char *root, const char *address, struct pci_memory *memory)
{
    struct path folder = path_of("%s/sys/bus/pci/devices/%s", root, address);
    *memory = (struct pci_memory){.vram_total = read_number(folder.text, "mem_info_vram_total"),
                                  .vram_used = read_number(folder.text, "mem_info_vram_used"),
                                  .gtt_total = read_number(folder.text, "mem_info_gtt_total"),
                                  .gtt_used = read_number(folder.text, "mem_info_gtt_used")};
    return memory->vram_total || memory->gtt_total;
}

const char *pci_gallium_driver(const struct pci_gpu *gpu)
{
    return gpu->vendor_id == PCI_VENDOR_AMD     ? "radeonsi"
           : gpu->vendor_id == PCI_VENDOR_INTEL ? "iris"
                                                : NULL;
}

const char *pci_root(void)
{
    const char *root = getenv("CLINFER_SYSFS_ROOT");
    return root ? root : "";
}
