/* One account of each card's memory for the whole process, so that its models share the card. */
#pragma once

#include "base/error.h"
#include "platform/device.h"

/* One backend's part of an account. Each is for one thread at a time. A zeroed one has no account
 * and no limit. */
struct budget {
    struct account *account;
    size_t whole; /* what the process may take of the card, by this backend's options */
    size_t limit; /* the user's, which refuses allocations; 0 for none */
    size_t reserved, allocated;
};

/* What a process with nothing on the device may take, going by its listing. */
size_t budget_of_listing(const struct device *device);

/* Looks at what is free now. */
clinfer_status budget_open(struct budget *budget, const struct device *device, size_t limit,
                           clinfer_error *error);
void budget_close(struct budget *budget);

/* What the other backends leave for this one. */
size_t budget_room(const struct budget *budget);
/* Sets `bytes` aside, in place of what was before. False if there is no room for them. */
bool budget_reserve(struct budget *budget, size_t bytes);

/* False if that would pass the limit. */
bool budget_take(struct budget *budget, size_t bytes);
void budget_give(struct budget *budget, size_t bytes);
