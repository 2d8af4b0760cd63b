/* Selection on an invented machine. A device is written as its driver's initial and its index:
 *
 *     0 Clover    c0 RX 6700 XT   c1 RX 580
 *     1 PoCL      p0 a CPU
 *     2 Rusticl   r0 an APU       r1 RX 580   r2 RX 6700 XT
 *     3 AMD-APP   a0 RX 6700 XT
 */
#include "tests/support/unit.h"

#include "base/sizes.h"
#include "policy/selection.h"

#include <stdio.h>
#include <string.h>

#define CARD(driver_name, place, title, address, gibibytes, version)                               \
    {                                                                                              \
        .driver = DRIVER_##driver_name, .library = #driver_name, .index = (place),                 \
        .type = DEVICE_GPU, .name = {title}, .pci_address = {address},                             \
        .global_memory = (gibibytes)*GIB, .driver_version = {                                      \
            version                                                                                \
        }                                                                                          \
    }

static struct device devices[] = {
    CARD(CLOVER, 0, "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6)", "", 12, "23.1.7"),
    CARD(CLOVER, 1, "AMD Radeon RX 580 Series (polaris10, LLVM 15.0.6)", "", 8, "23.1.7"),
    {.driver = DRIVER_POCL, .library = "POCL", .type = DEVICE_CPU, .name = "cpu-AMD Ryzen 7"},
    CARD(RUSTICL, 0, "AMD Radeon Graphics (radeonsi, renoir)", "0000:0a:00.0", 16, "23.1.7-1"),
    CARD(RUSTICL, 1, "AMD Radeon RX 580 Series (polaris10)", "0000:07:00.0", 8, "23.1.7-1"),
    CARD(RUSTICL, 2, "AMD Radeon RX 6700 XT (navi22)", "0000:03:00.0", 12, "23.1.7-1"),
    CARD(AMD_APP, 0, "gfx1031", "0000:03:00.0", 12, "3635.0 (HSA1.1,LC)"),
};

static struct platform platforms[] = {
    {DRIVER_CLOVER, "Clover", "Mesa", .first_device = 0, .device_count = 2},
    {DRIVER_POCL, "Portable Computing Language", "The pocl project", .first_device = 2,
     .device_count = 1},
    {DRIVER_RUSTICL, "rusticl", "Mesa/X.org", .first_device = 3, .device_count = 3},
    {DRIVER_AMD_APP, "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.",
     .first_device = 6, .device_count = 1},
};

struct scene {
    const char *outcome; /* the devices chosen; "cpu"; "fallback"; "absent"; "bad" */
    struct device_request request;
    const char *policy, *broken;
    const char *untested;        /* a device that must not be compiled for */
    const struct speeds *speeds; /* of the APU; with none, nothing may be timed */
    const char *said;            /* part of a warning, a reason or the error */
};

struct run {
    const struct scene *scene;
    struct bytes said;
};

static void name_of(const struct device *device, char name[3])
{
    name[0] = driver_id(device->driver)[0];
    name[1] = (char)('0' + device->index);
    name[2] = '\0';
}

static void test_device(void *user, const struct device *device, struct selftest *result)
{
    const struct scene *scene = ((struct run *)user)->scene;
    char name[3];
    name_of(device, name);
    assert_false(scene->untested && strstr(scene->untested, name));
    *result = (struct selftest){.stage = SELFTEST_RUN, .outcome = SELFTEST_PASSED};
    if (scene->broken && strstr(scene->broken, name))
        *result = (struct selftest){
            .stage = SELFTEST_BUILD, .outcome = SELFTEST_FAILED, .problem = "no bitcode"};
}

static bool measure(const void *user, const struct device *device, struct speeds *speeds)
{
    const struct scene *scene = user;
    assert_true(device->integrated);
    assert_non_null(scene->speeds);
    *speeds = *scene->speeds;
    return speeds->cpu.decoding > 0;
}

static void collect(void *user, clinfer_log_level level, const char *message)
{
    bytes_printf(&((struct run *)user)->said, "%s%s\n",
                 level == CLINFER_LOG_WARNING ? "warning: " : "", message);
}

static void describe(clinfer_status status, const struct selection *selection, char outcome[32])
{
    snprintf(outcome, 32, "%s",
             status == CLINFER_ERROR_NO_DEVICE ? "absent"
             : status != CLINFER_OK            ? "bad"
             : selection->fell_back            ? "fallback"
                                               : "cpu");
    for (size_t i = 0; status == CLINFER_OK && i < selection->chosen_count; i++) {
        name_of(selection->chosen[i]->device, outcome + 3 * i);
        if (i > 0)
            outcome[3 * i - 1] = selection->spread ? '+' : ' ';
    }
}

static void play(const struct scene *scene, size_t number)
{
    struct inventory inventory = {.loader.kind = LOADER_OCL_ICD,
                                  .platforms = platforms,
                                  .devices = devices,
                                  .platform_count = COUNT_OF(platforms),
                                  .device_count = COUNT_OF(devices)};
    struct policy policy;
    clinfer_error error = {0};
    const char *text = scene->policy ? scene->policy : "";
    require_ok(policy_parse("p.yaml", text, strlen(text), &policy, &error), &error);
    struct run run = {.scene = scene};
    struct selection_input input = {.inventory = &inventory,
                                    .policy = &policy,
                                    .request = scene->request,
                                    .test = test_device,
                                    .user = &run,
                                    .measure = measure,
                                    .measure_user = scene,
                                    .logger = &(struct logger){collect, &run}};
    struct selection selection;
    char outcome[32];
    describe(selection_make(&input, &selection, &error), &selection, outcome);
    bytes_printf(&run.said, "%s\n%s\n", selection.reason, error.why);
    if (strcmp(outcome, scene->outcome) != 0 ||
        (scene->said && !strstr(run.said.data, scene->said)))
        fail_msg("scene %zu gave %s, and said:\n%s", number, outcome, run.said.data);
    bytes_free(&run.said);
    selection_free(&selection);
    policy_free(&policy);
}

static void play_all(const struct scene *scenes)
{
    for (size_t i = 0; scenes[i].outcome; i++)
        play(&scenes[i], i);
}

static void ranks_and_counts_each_card_once(void **state)
{
    (void)state;
    play_all((const struct scene[]){
        {"a0 r1", .untested = "c0 c1 p0 r0 r2", .said = "this card is used through amd-app"},
        {"a0 r1", .said = "a discrete GPU ranks above an integrated one"},
        {"r2 r1", .broken = "a0",
         .said = "warning: gfx1031 (amd-app) failed its self-test: no bitcode"},
        {"r1 c0", .broken = "a0 r2"},
        {"fallback", .broken = "a0 r0 r1 r2 c0 c1", .untested = "p0"},
        {"absent", {.forbid_fallback = true}, .broken = "a0 r0 r1 r2 c0 c1"},
        {"r2 r1", {.forbid_fallback = true}, .broken = "a0"},
        {0},
    });
}

static void an_integrated_gpu_must_keep_up_with_the_cpu(void **state)
{
    (void)state;
    /* Invented times of a token, in decoding and in a prompt. */
    const struct speeds good = {{110, 5}, {100, 20}}, even = {{100, 25}, {100, 20}},
                        slow = {{250, 35}, {100, 10}}, unknown = {0};
    const char *no_cards = "avoid: [device: RX, rocm]", *cards = "a0 r1 r2 c0 c1";
    const char *automatic = "prefer: [nvidia, auto, pocl]\navoid: [device: RX, rocm]";
    play_all((const struct scene[]){
        {"r0", .policy = no_cards, .speeds = &good},
        {"r0", .policy = no_cards, .speeds = &even},
        {"r0", .policy = no_cards, .speeds = &unknown},
        {"cpu", .policy = no_cards, .speeds = &slow, .said = "the CPU measured 2.8 times as fast"},
        {"cpu", .policy = automatic, .speeds = &slow, .said = "faster than AMD Radeon Graphics"},
        {"r0", .broken = cards, .speeds = &good},
        {"fallback", .broken = cards, .speeds = &slow, .said = "no bitcode"},
        {"r0", {.forbid_fallback = true}, .policy = no_cards},
        {"r0", {.platform = "rusticl"}, .policy = no_cards},
        {"r0", .policy = "prefer: {device: renoir}"},
        {0},
    });
}

static void flags_name_platforms_and_devices(void **state)
{
    (void)state;
    play_all((const struct scene[]){
        {"cpu", .request = {.platform = "CPU", .forbid_fallback = true}},
        {"cpu", .request = {.device = "none"}},
        {"a0", .request = {.platform = "ROCm"}},
        {"a0", .request = {.platform = "accelerated"}},
        {"p0", .request = {.platform = "1"}},
        {"r2 r1", .request = {.platform = "mesa"}},
        {"c0 c1", {.platform = "Mesa"}, .broken = "r1 r2"},
        {"fallback", {.platform = "amd-app"}, .broken = "a0", .said = "no bitcode"},
        {"absent", {.platform = "amd-app", .forbid_fallback = true}, .broken = "a0"},
        {"absent", {.platform = "nvidia"}, .said = "there is clover, pocl, rusticl, amd-app"},
        {"absent", .request = {.platform = "4"}},
        {"r1", .request = {.device = "580"}},
        {"a0", .request = {.device = "GFX103*"}},
        {"r0", .request = {.device = "0A:00.0"}},
        {"r2", .request = {.platform = "rusticl", .device = "0000:03:00.0"}},
        {"c1", .request = {.platform = "clover", .device = "1"}},
        {"c1", .request = {.device = "clover/580"}},
        {"c1", .request = {.device = "AMD Radeon RX 580 Series (polaris10, LLVM 15.0.6)"}},
        {"absent", {.device = "580 (POLARIS10 / DRM 3)"}, .said = "no device matches '580 ("},
        {"a0", .request = {.device = "0"}},
        {"absent", {.device = "1"}, .said = "amd-app has no device 1"},
        {"absent", {.device = "7900"}, .said = "no device matches '7900'"},
        {0},
    });
}

static void lists_split_the_model(void **state)
{
    (void)state;
    play_all((const struct scene[]){
        {"r1+a0", .request = {.device = "580, gfx1031"}},
        {"r0+c1", .request = {.device = "(radeonsi, renoir),clover/(polaris10, LLVM"}},
        {"r2+r0", .request = {.platform = "rusticl", .device = "2,0"}},
        {"p0+c1+a0", .request = {.device = "pocl/0,clover/580,amd-app/"}},
        {"r1", {.device = "amd-app/0,580"}, .broken = "a0", .said = "warning: gfx1031"},
        {"absent", {.device = "amd-app/0,580", .forbid_fallback = true}, .broken = "a0"},
        {"absent", {.device = "amd-app/0,clover/0"}, .said = "one card twice"},
        {"bad", .request = {.device = "580,"}},
        {0},
    });
}

static void sources_keep_their_precedence(void **state)
{
    (void)state;
    const char *policy = "prefer: {platform: rusticl, device: renoir}";
    play_all((const struct scene[]){
        {"a0",
         {.platform = "rocm", .platform_variable = "pocl", .ggml_platform = "Clover"},
         .policy = policy},
        {"p0", {.platform_variable = "pocl", .ggml_platform = "Clover"}, .policy = policy},
        {"c0 c1", {.ggml_platform = "Clover"}, .policy = policy},
        {"r0", {.platform_variable = "", .ggml_platform = ""}, .policy = policy},
        {"r0", {.platform = "auto", .platform_variable = "pocl"}, .policy = policy},
        {"c1", .request = {.platform = "clover", .device_variable = "580"}},
        {"p0", {.platform = "pocl", .device_variable = "580"}, .said = "variable is ignored"},
        {"p0", .request = {.platform = "pocl", .device_variable = "none"}},
        {"r1", .request = {.device = "580", .platform_variable = "cpu"}},
        {"absent", .request = {.platform_variable = "intel"}},
        {0},
    });
}

static void llama_cpp_variables_never_stop_a_run(void **state)
{
    (void)state;
    play_all((const struct scene[]){
        /* llama.cpp would count across platforms here, and take c1. */
        {"r1", .request = {.ggml_platform = "rusticl", .ggml_device = "1"}},
        {"r0", .request = {.ggml_platform = "2", .ggml_device = "0"}},
        {"a0 r1", {.ggml_device = "2"}, .said = "warning: ignoring GGML_OPENCL_DEVICE=2"},
        {"a0 r1",
         {.ggml_platform = "Intel"},
         .said = "warning: ignoring GGML_OPENCL_PLATFORM=Intel"},
        {"a0 r1",
         {.ggml_platform = "Clover", .forbid_fallback = true},
         .broken = "c0 c1",
         .said = "warning: ignoring GGML_OPENCL_PLATFORM=Clover"},
        {0},
    });
}

static void the_policy_prefers_and_avoids(void **state)
{
    (void)state;
    const char *avoid = "avoid: [{platform: clover, reason: hangs my desktop}, rocm]";
    play_all((const struct scene[]){
        {"p0", .policy = "prefer: [nvidia, {platform: rusticl, min_driver: 23.10}, pocl]"},
        {"r2 r1", .policy = "prefer: [{platform: rusticl, min_driver: 23.1}, pocl]"},
        {"r1 a0", .policy = "prefer: [device: 580, amd-app]"},
        {"p0", .policy = "prefer: [amd-app, pocl]", .broken = "a0"},
        {"cpu", .policy = "prefer: [nvidia, cpu]\nfallback: fail"},
        {"a0 r1", .policy = "prefer: [nvidia, auto]"},
        {"fallback", .policy = "prefer: nvidia", .untested = "a0"},
        {"absent", .policy = "prefer: amd-app\nfallback: fail", .broken = "a0"},
        {"r2 r1", .policy = avoid, .untested = "a0 c0 c1", .said = "p.yaml:1: hangs my desktop"},
        {"fallback", {.platform = "mesa"}, avoid, .broken = "r0 r1 r2", .untested = "c0 c1"},
        {"c0", {.platform = "clover"}, .policy = avoid},
        {"a0", {.platform_variable = "amd-app"}, .policy = avoid},
        {"fallback", .policy = "prefer: clover\navoid: clover", .untested = "c0 c1"},
        {0},
    });
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        device_identify(&devices[i]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_and_counts_each_card_once),
        cmocka_unit_test(an_integrated_gpu_must_keep_up_with_the_cpu),
        cmocka_unit_test(flags_name_platforms_and_devices),
        cmocka_unit_test(lists_split_the_model),
        cmocka_unit_test(sources_keep_their_precedence),
        cmocka_unit_test(llama_cpp_variables_never_stop_a_run),
        cmocka_unit_test(the_policy_prefers_and_avoids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
