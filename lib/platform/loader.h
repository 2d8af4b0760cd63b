/* The user's ICD loader, and the drivers that it would start. Nothing here starts a driver. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define MAX_ICDS 32

enum loader_kind {
    LOADER_NONE,
    LOADER_OCL_ICD,
    LOADER_KHRONOS, /* also the builds of it that CUDA, ROCm and oneAPI bring */
};

struct loader {
    enum loader_kind kind;
    char path[1024];             /* where the dynamic linker finds libOpenCL.so.1 */
    char problem[512];           /* the linker's message, for LOADER_NONE */
    char vendor_directory[1024]; /* built into it; variables may replace it */
    bool reads_vendors, reads_filenames, reads_vendor_path; /* OCL_ICD_*, OPENCL_VENDOR_PATH */
    bool needs_final_slash; /* CUDA's joins OCL_ICD_VENDORS and a file's name without one */
};

enum icd_state {
    ICD_NOT_STARTED, /* only listed, or there is no loader, or the probe program is missing */
    ICD_WORKS,
    ICD_FILE_UNREADABLE,
    ICD_FILE_EMPTY,
    ICD_LOAD_FAILED,  /* `problem` is the dynamic linker's message */
    ICD_NOT_A_DRIVER, /* it loads, but has no clIcdGetPlatformIDsKHR */
    ICD_NO_PLATFORM,
    ICD_DUPLICATE, /* an earlier entry reaches the same library, and the loader drops this one */
    ICD_CRASHED,
    ICD_HUNG,
    ICD_WITHHELD, /* not started, because it may crash the kernel or is of no use */
};

struct icd {
    char file[1024];    /* the .icd file; empty if a variable names the library */
    char library[1024]; /* exactly what the loader gives to dlopen, stray CR or blanks included */
    char path[1024];    /* the file that was loaded, links resolved; empty if none was */
    enum icd_state state;
    bool out_of_memory; /* ours, while reading the file */
    char problem[1024]; /* for every state but ICD_WORKS */
    char output[1024];  /* the end of what the driver printed while it started */
};

static inline bool icd_is_dead(const struct icd *icd)
{
    return icd->state == ICD_CRASHED || icd->state == ICD_HUNG;
}

void loader_identify(struct loader *loader);
/* The same for the loader in a file, which is only read. */
void loader_describe(const char *path, struct loader *loader);
/* Fills at most MAX_ICDS entries in the loader's order, and returns how many. With no loader it
 * follows ocl-icd's rules. */
size_t loader_list_icds(const struct loader *loader, struct icd *icds);
