/* The strings are from public clinfo dumps; the targets from LLVM's table of AMD processors. */
#include "tests/support/unit.h"

#include "backend/opencl/tune/device_profile.h"
#include "base/sizes.h"
#include "platform/amd.h"
#include "platform/codes.h"
#include "platform/messages.h"

#include <stdio.h>
#include <string.h>

#define AMD_APP "AMD Accelerated Parallel Processing"

static void identifies_real_devices(void **state)
{
    (void)state;
    static const struct {
        const char *platform, *name, *version, *id, *stack, *gfx;
        bool integrated;
    } cases[] = {
        {AMD_APP, "Ellesmere", "3004.6", "amd-app", "Orca", "gfx803", false},
        {AMD_APP, "gfx803", "3558.0 (HSA1.1,LC)", "amd-app", "ROCm", "gfx803", false},
        {AMD_APP, "gfx1012:xnack-", "3212.0 (HSA1.1,LC)", "amd-app", "ROCm", "gfx1012", false},
        {AMD_APP, "gfx1031", "3180.7 (PAL,LC)", "amd-app", "PAL", "gfx1031", false},
        {AMD_APP, "gfx906+sram-ecc", "2766.4 (PAL,HSAIL)", "amd-app", "PAL", "gfx906", false},
        {AMD_APP, "gfx90c:xnack-", "3625.0 (HSA1.1,LC)", "amd-app", "ROCm", "gfx90c", true},
        {"Clover", "Radeon RX 580 Series (POLARIS10 / DRM 3.23.0 / 4.15.0-44-generic, LLVM 6.0.0)",
         "18.0.5", "clover", "", "gfx803", false},
        {"Clover", "AMD Radeon RX 5600 XT (NAVI10, DRM 3.40.0, 5.11.0-34-generic, LLVM 12.0.0)",
         "21.0.3", "clover", "", "gfx1010", false},
        {"rusticl", "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.7, DRM 3.54, 6.5.0-1-rt-amd64)",
         "23.1.7-1", "rusticl", "", "gfx1031", false},
        {"rusticl", "AMD Radeon Graphics (radeonsi, renoir, LLVM 18.1.8, DRM 3.54, 6.6.62-gentoo)",
         "24.2.8", "rusticl", "", "gfx90c", true},
        {"rusticl", "AMD Radeon Graphics (radeonsi, gfx1201, ACO, DRM 3.54, 7.3.0)", "26.1.6",
         "rusticl", "", "gfx1201", false},
        {"rusticl", "AMD Radeon Graphics (radeonsi, gfx1153, ACO, DRM 3.54, 7.3.0)", "26.1.6",
         "rusticl", "", "gfx1153", true},
        {"NVIDIA CUDA", "NVIDIA TITAN Xp", "570.133.07", "nvidia", "", "", false},
        {"Intel(R) OpenCL Graphics", "Intel(R) Arc(TM) B580 Graphics", "25.18.33578.6", "intel", "",
         "", false},
        {"Portable Computing Language", "cpu", "6.0", "pocl", "", "", false},
        {"Oclgrind", "Oclgrind Simulator", "Oclgrind 21.10", "other", "", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct device device = {.driver = driver_from_platform(cases[i].platform),
                                .type = DEVICE_GPU};
        snprintf(device.name, sizeof device.name, "%s", cases[i].name);
        snprintf(device.driver_version, sizeof device.driver_version, "%s", cases[i].version);
        device_identify(&device);
        assert_string_equal(driver_id(device.driver), cases[i].id);
        assert_string_equal(amd_stack_name(device.amd_stack), cases[i].stack);
        assert_string_equal(device.gfx, cases[i].gfx);
        assert_int_equal(device.integrated, cases[i].integrated);
    }
}

/* The ids are from the PCI ID Repository and the kernel's amdgpu_drv.c. */
static void knows_chips_by_their_ids(void **state)
{
    (void)state;
    static const struct {
        const char *gfx;
        uint32_t id;
        bool integrated;
    } cases[] = {
        {"gfx1036", 0x1506, true},  {"gfx1033", 0x1435, true},  {"gfx1036", 0x13c0, true},
        {"gfx1013", 0x13fe, true},  {"gfx1151", 0x1586, true},  {"gfx1152", 0x1114, true},
        {"gfx1102", 0x73f0, false}, {"gfx1032", 0x73ff, false}, {"gfx1201", 0x7550, false},
        {"gfx1200", 0x7590, false}, {"gfx908", 0x738c, false},  {"gfx90a", 0x740f, false},
        {"gfx942", 0x74a1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct chip *chip = amd_chip_with_id(cases[i].id);
        assert_string_equal(chip->gfx, cases[i].gfx);
        assert_int_equal(chip->integrated, cases[i].integrated);
        assert_int_equal(amd_chip_with_gfx(chip->gfx)->generation, chip->generation);
    }
}

static void an_override_needs_the_instruction_in_chip_and_target(void **state)
{
    (void)state;
    static const struct {
        const char *name, *gfx;
        uint32_t id;
        unsigned dot;
    } cases[] = {
        {"gfx1030", "gfx1010", 0x731f, DOT_NONE}, {"gfx1010", "gfx1012", 0x7340, DOT_NONE},
        {"gfx1030", "gfx1031", 0x73df, DOT_AMD},  {"gfx1100", "gfx1103", 0x15bf, DOT_AMD_MIXED},
        {"gfx1030", "gfx1103", 0x15bf, DOT_NONE}, {"gfx1030", "gfx1030", 0xffff, DOT_AMD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct device device = {.driver = DRIVER_AMD_APP,
                                .type = DEVICE_GPU,
                                .driver_version = "3635.0 (HSA1.1,LC)",
                                .pci_id = cases[i].id};
        snprintf(device.name, sizeof device.name, "%s", cases[i].name);
        device_identify(&device);
        assert_string_equal(device.gfx, cases[i].gfx);
        assert_string_equal(device_target(&device), cases[i].name);
        assert_int_equal(target_for(&device, TIER_AUTO).dot, cases[i].dot);
    }
}

static void a_software_rasteriser_is_a_cpu(void **state)
{
    (void)state;
    struct device device = {
        .driver = DRIVER_RUSTICL, .type = DEVICE_GPU, .name = "llvmpipe (LLVM 15.0.6, 256 bits)"};
    device_identify(&device);
    assert_int_equal(device.type, DEVICE_CPU);
}

static bool keys_differ(const struct device *a, const struct device *b, const char *variable)
{
    struct bytes first = {0}, second = {0};
    device_cache_key(a, &first);
    setenv(variable, "1", 1);
    device_cache_key(b, &second);
    unsetenv(variable);
    bool differ = strcmp(first.data, second.data) != 0;
    bytes_free(&first);
    bytes_free(&second);
    return differ;
}

static void the_cache_key_follows_the_driver(void **state)
{
    (void)state;
    const struct device device = {.name = "gfx1031", .driver_version = "3635.0"};
    struct device busier = device, upgraded = device, new_compiler = device;
    busier.free_memory = 1;
    upgraded.driver_version[0] = '4';
    new_compiler.files_hash = 1;
    assert_false(keys_differ(&device, &busier, "UNRELATED"));
    assert_true(keys_differ(&device, &upgraded, "UNRELATED"));
    assert_true(keys_differ(&device, &new_compiler, "UNRELATED"));
    assert_true(keys_differ(&device, &device, "HSA_OVERRIDE_GFX_VERSION"));
}

static void finds_the_telling_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a.cl:1: warning: unused\na.cl:2: error: bad\n1 error generated.\n", "a.cl:2: error: bad"},
        {"starting\nLLVM ERROR: Cannot select\r\nStack dump:\n", "LLVM ERROR: Cannot select"},
        {"first\n  last words \n\n", "last words "},
        {"\n\n", ""},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char line[64];
        telling_line(cases[i][0], line, sizeof line);
        assert_string_equal(line, cases[i][1]);
    }
}

static void names_status_codes(void **state)
{
    (void)state;
    assert_string_equal(status_code_find(-5)->name, "CL_OUT_OF_RESOURCES");
    assert_string_equal(status_code_find(-1001)->name, "CL_PLATFORM_NOT_FOUND_KHR");
    assert_string_equal(status_code_find(-2045)->name, "CLBlastNoHalfPrecision");
    assert_null(status_code_find(-20));
    for (size_t i = 0; i < status_code_count; i++)
        assert_ptr_equal(status_code_find(status_codes[i].value), &status_codes[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identifies_real_devices),
        cmocka_unit_test(knows_chips_by_their_ids),
        cmocka_unit_test(an_override_needs_the_instruction_in_chip_and_target),
        cmocka_unit_test(a_software_rasteriser_is_a_cpu),
        cmocka_unit_test(the_cache_key_follows_the_driver),
        cmocka_unit_test(finds_the_telling_line),
        cmocka_unit_test(names_status_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
