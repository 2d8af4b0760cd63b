#include "policy/match.h"

#include "base/text.h"
#include "platform/icd.h"
#include "policy/words.h"

#include <stdlib.h>
#include <string.h>

bool match_is_index(const char *word, size_t *index)
{
    if (!word || !word[0] || word[strspn(word, "0123456789")])
        return false;
    *index = strtoul(word, NULL, 10);
    return *index < MAX_PLATFORM_DEVICES;
}

static enum driver driver_named(const char *word)
{
    for (enum driver driver = DRIVER_AMD_APP; driver <= DRIVER_POCL; driver++)
        if (words_equal(word, driver_id(driver)))
            return driver;
    return words_equal(word, "rocm") ? DRIVER_AMD_APP : DRIVER_OTHER;
}

bool match_platform(const struct inventory *inventory, const struct platform *platform,
                    const char *word)
{
    size_t index;
    if (!word || words_equal(word, "auto"))
        return true;
    if (match_is_index(word, &index))
        return index == (size_t)(platform - inventory->platforms);
    if (driver_named(word) != DRIVER_OTHER)
        return driver_named(word) == platform->driver;
    return words_contain(platform->name, word) || words_contain(platform->vendor, word) ||
           words_contain(driver_id(platform->driver), word);
}

bool match_device(const struct device *device, const char *word)
{
    size_t index;
    if (!word || words_equal(word, "auto"))
        return true;
    if (match_is_index(word, &index))
        return index == device->index;
    /* lspci leaves the domain out. */
    const char *short_address = strchr(device->pci_address, ':');
    if (short_address &&
        (words_equal(word, device->pci_address) || words_equal(word, short_address + 1)))
        return true;
    return words_contain(device->name, word) || words_contain(device->board, word) ||
           words_contain(device->gfx, word);
}

bool match_rule(const struct inventory *inventory, const struct platform *platform,
                const struct device *device, const struct policy_rule *rule)
{
    return match_platform(inventory, platform, rule->platform) &&
           match_device(device, rule->device) &&
           (!rule->min_driver ||
            words_compare_versions(device->driver_version, rule->min_driver) >= 0);
}

bool match_icd(const struct icd *icd, const char *word)
{
    size_t index;
    if (!word || match_is_index(word, &index))
        return !word;
    enum driver driver = driver_from_library(icd->library);
    if (driver_named(word) != DRIVER_OTHER)
        return driver_named(word) == driver;
    return words_contain(text_file_name(icd->library), word) ||
           (driver == DRIVER_RUSTICL && words_equal(word, "mesa"));
}
