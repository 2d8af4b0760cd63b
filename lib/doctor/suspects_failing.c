/* Why a driver that is found crashes, builds no kernel or fails at work. */
#include "doctor/suspects.h"

#include <string.h>

/* Each driver has its own way of losing its compiler. */
void suspect_compiler(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    /* A compiler that runs says what it dislikes. */
    bool speaks = clues[CLUE_COMPILER_SPEAKS];
    bool is_absent = !speaks && (clues[CLUE_EVERY_PROGRAM] || clues[CLUE_EMPTY_BUILD_LOG]);
    /* ROCm compiles kernels of its own for a new queue, and gives -6 if it cannot. */
    bool at_queue = has_status(snapshot, -6);
    int weight = speaks ? RULED_OUT : is_absent ? TELLING : at_queue ? FITTING : PLAUSIBLE;
    const char *because = clues[CLUE_EVERY_PROGRAM] ? "Even the simplest kernels fail to build."
                          : at_queue ? "ROCm gives -6 when it cannot compile its own kernels."
                                     : "The compiler leaves no log.";
    suspect(lineup, POSSIBLE, "driver-cache-unwritable",
            "The driver cannot write its cache or temporary files", "");
    enum driver driver =
        snapshot->device_count == 1 ? snapshot->devices[0].device.driver : working_driver(snapshot);
    if (driver == DRIVER_OTHER && !snapshot->device_count && clues[CLUE_HAS_CLOVER])
        driver = DRIVER_CLOVER;
    suspect(lineup,
            at_queue                            ? RULED_OUT
            : speaks && driver != DRIVER_CLOVER ? SEPARATING
                                                : FITTING - 5,
            "kernel-build-failed", "The program's kernels do not suit this driver's compiler",
            "The compiler runs, and names the place.");
    if (at_queue && clues[CLUE_HAS_AMDGPU_PRO] && lineup->gpu && chip_predates_rocm(lineup->gpu))
        suspect(lineup, PLAUSIBLE, "out-of-device-memory",
                "AMD's legacy driver needs GPU_FORCE_64BIT_PTR=1 on this chip", "");
    bool too_new = lineup->gpu && chip_of(lineup->gpu)->generation == GENERATION_RDNA;
    if (driver == DRIVER_CLOVER && too_new)
        suspect(lineup, TELLING, "clover-missing-bitcode", "Clover cannot compile for this chip",
                "libclc has no bitcode for RDNA.");
    else if (driver == DRIVER_CLOVER)
        suspect(lineup, TELLING, "clover-opencl-1.1",
                "The kernels need more than Clover can compile",
                "It has only OpenCL 1.1, and no function calls.");
    else if (driver == DRIVER_NVIDIA)
        suspect(lineup, weight, "compiler-part-missing",
                "NVIDIA's driver does not find its compiler, libnvidia-nvvm", because);
    else if (driver == DRIVER_AMD_APP)
        suspect(lineup, weight, "compiler-part-missing", "ROCm lacks comgr or its device library",
                because);
    else if (driver == DRIVER_RUSTICL)
        suspect(lineup, weight, "clang-headers-missing", "Rusticl lacks clang's headers", because);
}

/* Symptoms other than a missing GPU, which mostly have one cause each. */
void suspect_by_symptom(struct lineup *lineup)
{
    static const struct {
        enum clue clue;
        bool is_trouble; /* in itself, with no other complaint */
        const char *fault, *claim, *because;
    } symptoms[] = {
        {CLUE_DISGUISED, false, "hsa-override-or-mask",
         "HSA_OVERRIDE_GFX_VERSION disguises the GPU as another chip",
         "ROCm gives a board the target of another family."},
        {CLUE_HANGS, true, "enumeration-hang", "A driver hangs while it starts",
         "Merely listing the devices does so."},
        {CLUE_CRASHES, true, "enumeration-crash", "A driver crashes while it starts",
         "Merely listing the devices does so."},
        {CLUE_LISTED_TWICE, true, "duplicate-platform",
         "Two drivers, or two entries for one, list the same GPU",
         "The text says that it appears twice."},
        {CLUE_WRONG_DEVICE, true, "wrong-device",
         "The program takes the first device, not the best",
         "The text says that it runs on another."},
        {CLUE_BUFFER_LIMIT, false, "max-single-allocation",
         "The driver limits one buffer to a part of the memory",
         "Allocations fail above a fixed size."},
        {CLUE_LONG_KERNEL, false, "gpu-watchdog", "The kernel driver stops jobs that run too long",
         "Only long kernels fail."},
        {CLUE_SMALL_MEMORY, false, "out-of-device-memory",
         "The driver sees only the firmware's share of an APU's memory",
         "It reports a few hundred MiB; the firmware's setup may offer more."},
        {CLUE_BUILT_WITHOUT, true, "program-without-opencl",
         "This build of the program has no OpenCL", "The text says so."},
        {CLUE_NEEDS_FP16, false, "device-lacks-feature",
         "The program needs fp16, which the device or its driver lacks",
         "The text speaks of it as missing."},
        {CLUE_NEEDS_FP64, false, "device-lacks-feature",
         "The program needs fp64, which the device or its driver lacks",
         "The text speaks of it as missing."},
    };
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    bool troubled = clues[CLUE_COMPLAINT] || snapshot->log_count || misses_gpu(snapshot);
    for (size_t i = 0; i < COUNT_OF(symptoms); i++)
        if (clues[symptoms[i].clue] && (troubled || symptoms[i].is_trouble) &&
            (symptoms[i].clue == CLUE_HANGS || !clues[CLUE_NO_PLATFORM]))
            suspect(lineup, TELLING, symptoms[i].fault, symptoms[i].claim, symptoms[i].because);
    bool wants_cpu = clues[CLUE_WANTS_CPU] || (clues[CLUE_HAS_POCL] && !has_gpu(snapshot));
    if (troubled && wants_cpu && strcmp(snapshot->program.name, "darktable") == 0)
        suspect(lineup, TELLING, "program-requirement",
                "OpenCL works, but darktable takes no CPU device",
                "Its own code for the CPU is faster.");
    if (clues[CLUE_LACKS_LIBRARY])
        suspect(lineup, TELLING + 15, "icd-missing-dependency",
                "ROCm's compiler library, comgr, or one that it needs, is missing",
                "The search for it fails.");
    if (troubled && clues[CLUE_NO_OPENCL_IN_IT])
        suspect(lineup, TELLING, "program-requirement", "Blender has had no OpenCL since 3.0",
                "No driver brings it back.");
    if (clues[CLUE_IN_LLVM] && clues[CLUE_SEGFAULT] && clues[CLUE_USES_OPENGL] && !lineup->has_both)
        suspect(lineup, TELLING + 15, "llvm-clash",
                "OpenGL's LLVM and OpenCL's clash in one process",
                "It crashes inside LLVM, which both drivers load.");
    if (clues[CLUE_SERVICE] && has_status(snapshot, -6))
        suspect(lineup, TELLING, "service-confinement",
                "The unit's settings keep the driver from working",
                "ROCm gives -6 for a queue when it cannot compile its own kernels.");
    if (clues[CLUE_WRONG_RESULTS] && (snapshot->software.clblast[0] || clues[CLUE_CLBLAST])) {
        if (lineup->vendor == PCI_VENDOR_AMD)
            suspect(lineup, TELLING, "clblast-amd-wrong-results",
                    "CLBlast gets wrong numbers on this AMD driver",
                    "That is known of Clover, and of GCN 1 on AMD's driver.");
        else if (!version_from(snapshot->software.clblast, "1.6.3"))
            suspect(lineup, snapshot->software.clblast[0] ? TELLING : FITTING,
                    "clblast-gemmk1-wrong-results",
                    "CLBlast before 1.6.3 gets large products wrong",
                    "Its GEMMK=1 kernel has a bug.");
    }
}

void suspect_override(struct lineup *lineup)
{
    const char *value = variable_value(lineup->snapshot, "HSA_OVERRIDE_GFX_VERSION");
    const char *gfx = lineup->gpu ? chip_of(lineup->gpu)->gfx : "";
    bool other_generation = *gfx && strncmp(gfx + strlen("gfx"), value, strcspn(value, ".")) != 0;
    if (*value)
        suspect(lineup, other_generation ? TELLING : FITTING, "hsa-override-or-mask",
                "HSA_OVERRIDE_GFX_VERSION has code compiled for another chip",
                formatted(lineup->diagnosis, "HSA_OVERRIDE_GFX_VERSION=%s", value));
}

/* The program has its device, so nothing that hides one is a candidate. */
void suspect_work(struct lineup *lineup)
{
    const bool *clues = lineup->clues;
    bool exhausted = has_status(lineup->snapshot, -5);
    bool breaks = exhausted || clues[CLUE_FAILS_AT_WORK] || clues[CLUE_WRONG_RESULTS];
    if (working_driver(lineup->snapshot) == DRIVER_CLOVER)
        suspect(lineup, TELLING, "clover-opencl-1.1", "The program needs more than Clover offers",
                "It runs on Clover, which has only OpenCL 1.1 and is no longer developed.");
    if (!breaks)
        suspect(lineup, FITTING, "program-requirement",
                "OpenCL works; the program's own input, requirement or setting is the obstacle",
                "");
    suspect_override(lineup);
    if (clues[CLUE_STALLS] && !lineup->healthy && !clues[CLUE_HAS_DEVICE])
        suspect(lineup, FITTING - 5, "enumeration-hang",
                "One of the installed drivers hangs while it starts", "");
    if (clues[CLUE_SDK_LOADER] && clues[CLUE_SEGFAULT])
        suspect(lineup, FITTING + 5, "loader-shadowed",
                "The program uses CUDA's loader, which lacks newer functions", "");
    if (exhausted || clues[CLUE_FAILS_AT_WORK]) {
        suspect(lineup, exhausted ? FITTING - 5 : POSSIBLE, "out-of-device-memory",
                "The GPU runs out of memory", "");
        suspect(lineup, exhausted ? PLAUSIBLE + 5 : POSSIBLE, "gpu-watchdog",
                "The kernel driver stops jobs that run too long", "");
    }
    if (!exhausted)
        suspect(lineup, POSSIBLE, "wrong-device",
                "The program runs on another device or driver than is meant", "");
    suspect(lineup, breaks ? PLAUSIBLE : POSSIBLE, "gpu-fault",
            "The program's kernels or this release of the driver have a bug", "");
}

/* Mesa offers its platforms on any machine, and the loader's order is not fixed. */
void suspect_empty_platform(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    enum driver sole = working_driver(snapshot);
    if (clues[CLUE_NO_PLATFORM] || clues[CLUE_WORKS_AS_ROOT])
        return;
    /* NVIDIA's driver offers no platform without a device, so the -1 is another's. */
    if (!lineup->healthy && lineup->vendor == PCI_VENDOR_NVIDIA && has_status(snapshot, -1) &&
        !clues[CLUE_PLATFORMS_LISTED])
        suspect(lineup, clues[CLUE_CUDA_WORKS] ? SEPARATING : FITTING, "empty-platform",
                "The program trips over a platform without a device",
                "The -1 is not from NVIDIA's driver, but from another, such as Mesa's.");
    if (!lineup->healthy)
        return;
    bool shown = clues[CLUE_EMPTY_PLATFORM];
    EACH_PLATFORM (platform, snapshot)
        shown |= platform_is_empty(snapshot, platform);
    bool implied = (sole == DRIVER_NVIDIA || sole == DRIVER_INTEL) &&
                   (clues[CLUE_HAS_MESA] || find_platform(snapshot, DRIVER_CLOVER));
    /* An empty platform answers -1. What lists the GPU itself has got past it. */
    bool trips =
        (has_status(snapshot, -1) || (clues[CLUE_EMPTY_PLATFORM] && clues[CLUE_SEGFAULT])) &&
        !clues[CLUE_PROGRAM_HAS_GPU] && !clues[CLUE_SERVICE];
    if ((shown || implied) && (!lineup->at_work || trips))
        suspect(lineup,
                trips                 ? TELLING + 5
                : clues[CLUE_SERVICE] ? PLAUSIBLE
                                      : FITTING + 5,
                "empty-platform", "The program trips over a platform without a device",
                "OpenCL works, but beside the GPU's platform there is an empty one.");
}

void suspect_conflict(struct lineup *lineup)
{
    const bool *clues = lineup->clues;
    if (!lineup->has_both || clues[CLUE_NO_PLATFORM] || any_gpu_stranded(lineup->snapshot))
        return;
    bool crashes = clues[CLUE_CRASHES] || clues[CLUE_SEGFAULT];
    bool is_explained = lineup->count && lineup->suspects[0].weight >= SEPARATING;
    if (crashes || !is_explained)
        suspect(lineup, crashes ? TELLING + 15 : FITTING, "driver-conflict",
                "Mesa's OpenCL driver and AMD's get in each other's way",
                "Both are installed, and each brings its own LLVM into every OpenCL program.");
}

/* A GPU that an upgrade took away mostly has a cause of its own, which says more. */
void suspect_regression(struct lineup *lineup)
{
    bool is_explained = lineup->count && lineup->suspects[0].weight >= SEPARATING;
    if (lineup->clues[CLUE_OLDER_WORKS] && !(lineup->missed && is_explained))
        suspect(lineup, lineup->missed ? FITTING : DECISIVE, "driver-regression",
                "This release of the driver or the kernel has a fault", "Another release works.");
    else if (lineup->at_work && !is_explained && !lineup->missed)
        suspect(lineup,
                lineup->clues[CLUE_DRIVER_UPGRADED] ? TELLING - 5
                : lineup->clues[CLUE_AFTER_UPGRADE] || lineup->clues[CLUE_WORKED_BEFORE]
                    ? FITTING + 5
                : lineup->clues[CLUE_FAILS_AT_WORK] ? PLAUSIBLE + 5
                                                    : RULED_OUT,
                "driver-regression", "This release of the driver has a fault",
                "It began with the driver's upgrade.");
}

/* Drivers do not check every open, so a denial also shows as a crash or a failed build. */
void suspect_privilege(struct lineup *lineup)
{
    const bool *clues = lineup->clues;
    if (!clues[CLUE_WORKS_AS_ROOT])
        return;
    if (clues[CLUE_CRASHES] || clues[CLUE_HANGS])
        suspect(lineup, DECISIVE, "device-node-permission", "This user may not open the GPU",
                "It works as root.");
    else if (lineup->at_work)
        suspect(lineup, FITTING + 5, "driver-cache-unwritable",
                "The driver or the program cannot write its cache", "It works as root.");
}
