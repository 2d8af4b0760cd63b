/* The GPUs on the PCI bus, from sysfs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_PCI_GPUS 32
#define PCI_ADDRESS_SIZE sizeof "00000000:00:00.0" /* a domain has up to 32 bits */

enum {
    PCI_VENDOR_AMD = 0x1002,
    PCI_VENDOR_NVIDIA = 0x10de,
    PCI_VENDOR_INTEL = 0x8086,
};

struct pci_gpu {
    char address[PCI_ADDRESS_SIZE]; /* "0000:03:00.0" */
    uint32_t vendor_id, device_id;
    char kernel_driver[32]; /* "amdgpu", or empty if none is bound */
};

/* Spells an address as sysfs does. */
void pci_write_address(char address[static PCI_ADDRESS_SIZE], uint64_t domain, uint64_t bus,
                       uint64_t slot, uint64_t function);

/* Reads ROOT/sys/bus/pci/devices; `root` is "" for this machine. Fills at most MAX_PCI_GPUS
 * entries, ordered by address, and returns how many. */
size_t pci_list_gpus(const char *root, struct pci_gpu *gpus);

/* amdgpu's counters, in bytes. An APU's VRAM is the firmware's carve-out. GTT is the part of the
 * machine's memory that the GPU may take. */
struct pci_memory {
    uint64_t vram_total, vram_used, gtt_total, gtt_used;
};

/* False if the card has none. */
bool pci_read_memory(const char *root, const char *address, struct pci_memory *memory);

/* The name of Mesa's driver for RUSTICL_ENABLE: "radeonsi" or "iris"; NULL for other GPUs. */
const char *pci_gallium_driver(const struct pci_gpu *gpu);

/* "", unless CLINFER_SYSFS_ROOT names a tree that stands in for this machine's. */
const char *pci_root(void);
