#include "platform/cards.h"

#include "base/sizes.h"
#include "base/text.h"
#include "platform/amd.h"

#include <stdio.h>

/* "03:00.0", or empty. */
static const char *without_domain(const char *address)
{
    const char *colon = strchr(address, ':');
    return colon && strchr(colon + 1, ':') ? colon + 1 : address;
}

typedef bool clue_fn(const struct device *device, const struct pci_gpu *gpu);

static bool has_address(const struct device *device, const struct pci_gpu *gpu)
{
    return strcmp(device->pci_address, gpu->address) == 0;
}

/* AMD's drivers state no domain and libdrm keeps 16 bits of it. Clover and older Rusticl state no
 * address at all, but a vendor's only card can be just one. */
static bool has_slot(const struct device *device, const struct pci_gpu *gpu)
{
    return !device->pci_address[0] ||
           strcmp(without_domain(device->pci_address), without_domain(gpu->address)) == 0;
}

static bool has_slot_and_chip(const struct device *device, const struct pci_gpu *gpu)
{
    if (!has_slot(device, gpu))
        return false;
    if (device->pci_id)
        return device->pci_id == gpu->device_id;
    return device->gfx[0] && strcmp(device->gfx, amd_chip_with_id(gpu->device_id)->gfx) == 0;
}

/* Returns how many cards fit. */
static size_t find_cards(const struct device *device, clue_fn *fits, const struct pci_gpu *gpus,
                         size_t gpu_count, const struct pci_gpu **found)
{
    size_t count = 0;
    for (size_t i = 0; i < gpu_count; i++) {
        if (gpus[i].vendor_id == device->vendor_id && fits(device, &gpus[i])) {
            *found = &gpus[i];
            count++;
        }
    }
    return count;
}

void card_find(struct device *device, const struct pci_gpu *gpus, size_t gpu_count)
{
    static clue_fn *const clues[] = {has_address, has_slot, has_slot_and_chip};
    const struct pci_gpu *card = NULL;
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        if (find_cards(device, clues[i], gpus, gpu_count, &card) != 1)
            continue;
        STORE(device->pci_address, card->address);
        device->pci_id = card->device_id;
        device_identify(device);
        return;
    }
    if (!device->pci_address[0] || without_domain(device->pci_address) != device->pci_address)
        return;
    /* Where sysfs shows nothing of the card, the first domain is the likeliest. */
    char address[PCI_ADDRESS_SIZE] = "";
    if (!card)
        snprintf(address, sizeof address, "0000:%.7s", device->pci_address);
    STORE(device->pci_address, address);
}
