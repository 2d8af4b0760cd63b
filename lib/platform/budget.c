#include "platform/budget.h"

#include "base/sizes.h"
#include "platform/guarded.h"
#include "platform/memory.h"

#include <pthread.h>
#include <stdlib.h>

/* A desktop keeps a quarter of a small card, and this much of a large one. */
#define DESKTOP_BYTES (768 * MIB)
/* Of the memory that is free, this is left for the driver's own needs. */
#define DRIVER_BYTES (256 * MIB)

/* It lasts as long as the process, like the driver and what that keeps. */
struct account {
    struct account *next;
    struct device device;
    size_t claimed; /* the sum of what each budget has reserved, or allocated if that is more */
    size_t allocated, most_allocated;
    size_t available; /* what other programs left at the last look; 0 if unknown */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct account *accounts;

static size_t less_margin(size_t bytes, size_t margin)
{
    return bytes - size_min(bytes / 4, margin);
}

static size_t whole_of(const struct device *device, size_t available, size_t limit)
{
    size_t all = device_memory(device);
    if (limit)
        return size_min(limit, available ? size_min(all, available) : all);
    size_t whole = less_margin(all, DESKTOP_BYTES);
    /* What an integrated GPU leaves is all that the machine's programs have to grow in. */
    size_t margin = device->integrated ? DESKTOP_BYTES : DRIVER_BYTES;
    return available ? size_min(whole, less_margin(available, margin)) : whole;
}

size_t budget_of_listing(const struct device *device)
{
    return whole_of(device, device->free_memory, 0);
}

static struct account *account_for(const struct device *device)
{
    struct account *account = accounts;
    while (account && !device_is_same_card(&account->device, device))
        account = account->next;
    if (account || !(account = calloc(1, sizeof *account)))
        return account;
    account->device = *device;
    account->next = accounts;
    return accounts = account;
}

/* What this process holds is not free, yet it is no other program's. Drivers may allocate late and
 * release late, so it only explains a fall since the last look. */
static void look(struct account *account, const struct device *device)
{
    size_t free_now = memory_free_now(device);
    /* A dead driver gives nothing back, and the next cannot use what it kept. */
    if (guarded_list_dead((const struct device *[MAX_GUARDED]){0}) > 0)
        account->most_allocated = account->allocated;
    size_t held =
        size_min(account->most_allocated, account->allocated + memory_kept_by_driver(device));
    account->available =
        free_now ? size_max(free_now, size_min(free_now + held, account->available)) : 0;
}

clinfer_status budget_open(struct budget *budget, const struct device *device, size_t limit,
                           clinfer_error *error)
{
    pthread_mutex_lock(&lock);
    struct account *account = account_for(device);
    if (account) {
        look(account, device);
        *budget = (struct budget){.account = account,
                                  .whole = whole_of(device, account->available, limit),
                                  .limit = limit};
    }
    pthread_mutex_unlock(&lock);
    return account ? CLINFER_OK : FAIL_MEMORY(error, device->name);
}

static size_t claim_of(const struct budget *budget)
{
    return size_max(budget->reserved, budget->allocated);
}

static size_t left_by_others(const struct budget *budget, size_t all)
{
    return size_less(all, budget->account ? budget->account->claimed - claim_of(budget) : 0);
}

/* Refuses only a claim that grows, and only past what the others leave of `all`. */
static bool change(struct budget *budget, size_t reserved, size_t allocated, size_t all)
{
    pthread_mutex_lock(&lock);
    struct account *account = budget->account;
    size_t before = claim_of(budget), after = size_max(reserved, allocated);
    bool fits = after <= before || after <= left_by_others(budget, all);
    if (fits && account) {
        account->claimed = account->claimed - before + after;
        account->allocated = account->allocated - budget->allocated + allocated;
        account->most_allocated = size_max(account->most_allocated, account->allocated);
    }
    if (fits) {
        budget->reserved = reserved;
        budget->allocated = allocated;
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

void budget_close(struct budget *budget)
{
    change(budget, 0, 0, 0);
    *budget = (struct budget){0};
}

size_t budget_room(const struct budget *budget)
{
    pthread_mutex_lock(&lock);
    size_t room = left_by_others(budget, budget->whole);
    pthread_mutex_unlock(&lock);
    return room;
}

bool budget_reserve(struct budget *budget, size_t bytes)
{
    return change(budget, bytes, budget->allocated, budget->account ? budget->whole : SIZE_MAX);
}

bool budget_take(struct budget *budget, size_t bytes)
{
    size_t allocated;
    return size_add(budget->allocated, bytes, &allocated) &&
           change(budget, budget->reserved, allocated, budget->limit ? budget->limit : SIZE_MAX);
}

void budget_give(struct budget *budget, size_t bytes)
{
    change(budget, budget->reserved, budget->allocated - bytes, 0);
}
