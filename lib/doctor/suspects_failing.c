/* Why a driver that is found crashes, builds no kernel or fails at work. */
#include "doctor/suspects.h"

#include <string.h>

/* Each driver has its own way of losing its compiler. */
void suspect_compiler(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    /* A compiler that runs says what it dislikes. */
    bool is_absent = clues[CLUE_EVERY_PROGRAM] || clues[CLUE_EMPTY_BUILD_LOG];
    int weight = is_absent ? TELLING : PLAUSIBLE;
    const char *because = clues[CLUE_EVERY_PROGRAM] ? "Even the simplest kernels fail to build."
                                                    : "The compiler leaves no log.";
    suspect(lineup, FITTING - 5, "kernel-build-failed",
            "The program's kernels do not suit this driver's compiler", "");
    suspect(lineup, POSSIBLE, "driver-cache-unwritable",
            "The driver cannot write its cache or temporary files", "");
    enum driver driver =
        snapshot->device_count == 1 ? snapshot->devices[0].device.driver : working_driver(snapshot);
    if (driver == DRIVER_OTHER && !snapshot->device_count && clues[CLUE_HAS_CLOVER])
        driver = DRIVER_CLOVER;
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

/* The program has its device, so nothing that hides one is a candidate. */
void suspect_work(struct lineup *lineup)
{
    const bool *clues = lineup->clues;
    bool exhausted = has_status(lineup->snapshot, -5);
    bool breaks = exhausted || clues[CLUE_FAILS_AT_WORK] || clues[CLUE_WRONG_RESULTS];
    if (working_driver(lineup->snapshot) == DRIVER_CLOVER)
        suspect(lineup, FITTING + 5, "clover-opencl-1.1",
                "The program needs more than Clover offers", "");
    if (!breaks)
        suspect(lineup, FITTING, "program-requirement",
                "OpenCL works; the program's own input, requirement or setting is the obstacle",
                "");
    if (find_variable(lineup->snapshot, "HSA_OVERRIDE_GFX_VERSION"))
        suspect(lineup, FITTING, "hsa-override-or-mask",
                "HSA_OVERRIDE_GFX_VERSION has code compiled for another chip", "");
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
