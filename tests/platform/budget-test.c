/* Sizes are in MiB. The APUs' reports are those of Mesa 25.0 and 26.1 on its stand-in for Renoir.
 */
#include "tests/support/unit.h"

#include "base/sizes.h"
#include "platform/budget.h"
#include "platform/memory.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define THREADS 8

static char root[] = "budget-test-XXXXXX";

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void count(const struct device *device, const char *counter, size_t size)
{
    char name[128], text[32];
    snprintf(name, sizeof name, "sys/bus/pci/devices/%s/mem_info_%s", device->pci_address, counter);
    snprintf(text, sizeof text, "%zu\n", size * MIB);
    put(name, text);
}

/* Accounts last, so each test has cards of its own. */
static struct device new_card(enum driver driver, size_t reported, size_t vram, size_t gtt)
{
    static uint32_t cards;
    struct device device = {.driver = driver,
                            .type = DEVICE_GPU,
                            .vendor_id = PCI_VENDOR_AMD,
                            .index = ++cards,
                            .global_memory = reported * MIB};
    pci_write_address(device.pci_address, 0, cards, 0, 0);
    count(&device, "vram_total", vram);
    count(&device, "gtt_total", gtt);
    put("proc/meminfo", "MemTotal:       33554432 kB\nMemAvailable:   16777216 kB\n");
    return device;
}

static struct device new_apu(enum driver driver, size_t reported)
{
    struct device device = new_card(driver, reported, 256, 4096);
    device.integrated = true;
    count(&device, "vram_used", 200);
    count(&device, "gtt_used", 96);
    memory_complete(&device);
    return device;
}

static struct budget opened(const struct device *device, size_t limit)
{
    struct budget budget;
    clinfer_error error;
    require_ok(budget_open(&budget, device, limit * MIB, &error), &error);
    return budget;
}

static size_t room(const struct device *device, size_t limit)
{
    struct budget budget = opened(device, limit);
    size_t size = budget_room(&budget) / MIB;
    budget_close(&budget);
    return size;
}

static void an_apus_memory_counts_once(void **state)
{
    (void)state;
    static const struct {
        enum driver driver;
        size_t reported, all, free;
    } cases[] = {
        {DRIVER_RUSTICL, 256, 4352, 4056},  {DRIVER_RUSTICL, 4352, 4352, 4056},
        {DRIVER_CLOVER, 4096, 4352, 4056},  {DRIVER_AMD_APP, 256, 256, 56},
        {DRIVER_AMD_APP, 4096, 4096, 4000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct device apu = new_apu(cases[i].driver, cases[i].reported);
        assert_int_equal(device_memory(&apu) / MIB, cases[i].all);
        assert_int_equal(apu.free_memory / MIB, cases[i].free);
        assert_int_equal(room(&apu, 99999), cases[i].free);
    }
}

static void an_integrated_gpu_takes_no_more_than_the_machine_has_free(void **state)
{
    (void)state;
    struct device apu = new_apu(DRIVER_RUSTICL, 256);
    assert_int_equal(room(&apu, 0), 4056 - 768);
    put("proc/meminfo", "MemAvailable:    1048576 kB\nGPUReclaim:       524288 kB\n");
    assert_int_equal(room(&apu, 4096), 56 + 1024 + 512);
    struct device intel = {.library = "intel",
                           .vendor_id = PCI_VENDOR_INTEL,
                           .integrated = true,
                           .global_memory = 28 * GIB};
    assert_int_equal(room(&intel, 0), 1536 * 3 / 4);
}

static void other_programs_keep_what_they_use(void **state)
{
    (void)state;
    struct device card = new_card(DRIVER_RUSTICL, 8192, 8192, 16384);
    memory_complete(&card);
    assert_int_equal(device_memory(&card), 8 * GIB);
    assert_int_equal(room(&card, 0), 8192 - 768);
    count(&card, "vram_used", 5000);
    assert_int_equal(room(&card, 0), 3192 - 256);
    assert_int_equal(room(&card, 6000), 3192);
    count(&card, "vram_used", 9000);
    assert_int_equal(room(&card, 0), 0);
    count(&card, "vram_used", 0);
    assert_int_equal(room(&card, 6000), 6000);
}

static void a_model_counts_once_from_placing_to_unloading(void **state)
{
    (void)state;
    struct device card = new_card(DRIVER_RUSTICL, 8192, 8192, 8192), through_rocm = card;
    through_rocm.library[0] = 'a';
    count(&card, "vram_used", 2192);
    struct budget first = opened(&card, 0);
    assert_true(budget_reserve(&first, 4000 * MIB));
    assert_int_equal(room(&through_rocm, 0), 2000 - 256);
    assert_true(budget_take(&first, 3500 * MIB));
    assert_int_equal(room(&card, 0), 2000 - 256);
    count(&card, "vram_used", 2192 + 3500);
    assert_int_equal(room(&card, 0), 2000 - 256);
    budget_give(&first, 3500 * MIB);
    budget_close(&first);
    count(&card, "vram_used", 2192 + 2048); /* Mesa's cache of released buffers */
    assert_int_equal(room(&card, 0), 6000 - 256);
    count(&card, "vram_used", 2192 + 2048 + 1000);
    assert_int_equal(room(&card, 0), 5000 - 256);
}

static void the_limit_is_for_the_process(void **state)
{
    (void)state;
    struct device card = new_card(DRIVER_NVIDIA, 8192, 0, 0),
                  other = new_card(DRIVER_NVIDIA, 8192, 0, 0);
    struct budget first = opened(&card, 1000), second = opened(&card, 1000);
    assert_true(budget_reserve(&first, 700 * MIB));
    assert_false(budget_reserve(&second, 301 * MIB));
    assert_false(budget_take(&second, 301 * MIB));
    assert_false(budget_take(&second, SIZE_MAX));
    assert_true(budget_take(&second, 300 * MIB));
    assert_true(budget_take(&first, 700 * MIB));
    assert_false(budget_take(&first, 1));
    assert_int_equal(room(&other, 1000), 1000);
    budget_close(&first);
    assert_true(budget_take(&second, 700 * MIB));
    budget_close(&second);
}

static void *reserve_300(void *budget)
{
    return budget_reserve(budget, 300 * MIB) ? budget : NULL;
}

static void threads_cannot_reserve_the_same_room(void **state)
{
    (void)state;
    struct device card = new_card(DRIVER_NVIDIA, 8192, 0, 0);
    struct budget budgets[THREADS];
    pthread_t threads[THREADS];
    size_t granted = 0;
    for (size_t i = 0; i < THREADS; i++) {
        budgets[i] = opened(&card, 1000);
        assert_int_equal(pthread_create(&threads[i], NULL, reserve_300, &budgets[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        granted += result != NULL;
    }
    assert_int_equal(granted, 3);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_apus_memory_counts_once),
        cmocka_unit_test(an_integrated_gpu_takes_no_more_than_the_machine_has_free),
        cmocka_unit_test(other_programs_keep_what_they_use),
        cmocka_unit_test(a_model_counts_once_from_placing_to_unloading),
        cmocka_unit_test(the_limit_is_for_the_process),
        cmocka_unit_test(threads_cannot_reserve_the_same_room),
    };
    if (!mkdtemp(root) || setenv("CLINFER_SYSFS_ROOT", root, 1) != 0)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed;
}
