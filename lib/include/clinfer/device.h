/* Choosing where models run, and listing the candidates. Any thread may make a list, and threads
 * may share one, since it does not change. */
#ifndef CLINFER_DEVICE_H
#define CLINFER_DEVICE_H

#include <clinfer/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero it and set `size`; a NULL pointer to it means the defaults. Texts are spelled like the
 * flags of the same name, and a NULL text leaves the choice to the environment and the policy. */
typedef struct clinfer_device_options {
    size_t size;              /* sizeof(clinfer_device_options) */
    const char *platform;     /* "auto", "cpu", "rusticl", an index, part of a name */
    const char *device;       /* an index, part of a name, a PCI address, "none"; a comma list */
    const char *policy;       /* path of a policy file */
    const char *kernels;      /* "auto", "portable", "dot" or "matrix" */
    const char *memory_limit; /* for all of the process's handles on each device: "6GiB" */
    const char *tensor_split; /* each device's share of the layers: "3,1" */
    size_t threads;           /* on the CPU; 0 for one on each core */
    size_t gpu_layers;        /* at most this many layers go to devices, if `limit_gpu_layers` */
    bool limit_gpu_layers;
    bool no_cpu_fallback; /* fail with CLINFER_ERROR_NO_DEVICE instead of moving to the CPU */
    bool verbose;         /* also send CLINFER_LOG_DEBUG messages, as CLINFER_VERBOSE does */
    bool profile;         /* time each kernel launch, which is slower */
    clinfer_log_fn log;   /* must stay callable for as long as what was made with it lives */
    void *log_user;
    /* Optional, and kept like `log`. Called before each of a model's weights moves to a device,
     * with the fraction that is there already. Returning false ends that call with
     * CLINFER_CANCELLED. */
    bool (*progress)(void *user, double fraction);
    void *progress_user;
    /* The experts of the first so many layers that have any stay on the CPU; SIZE_MAX for all. */
    size_t cpu_experts;
} clinfer_device_options;

/* Of the library that is running, such as "0.1.0". */
CLINFER_API const char *clinfer_version(void);

/* Sets the policy's driver variables, and RUSTICL_ENABLE for this machine's GPUs, where they are
 * unset. No other function edits the environment. Call it before starting threads. */
CLINFER_API clinfer_status clinfer_environment_apply(const clinfer_device_options *options,
                                                     clinfer_error *error);

/* CLBlast keeps its programs, and through them the contexts, of handles that were freed. This lets
 * them go; handles that live on compile theirs again. */
CLINFER_API void clinfer_drivers_release(void);

/* The library allocates the next three, and may add members at their ends. */
typedef struct clinfer_platform_info {
    const char *id; /* as `platform` spells it */
    const char *name, *vendor, *version, *library;
    const char *problem; /* why it has no device; else empty */
    int index;           /* as in `clinfo -l`; -1 for a driver that did not start */
    size_t device_count;
} clinfer_platform_info;

typedef struct clinfer_device_info {
    const char *name;
    const char *type; /* "gpu", "cpu" or "other" */
    const char *driver_version;
    const char *board, *gfx, *pci_address; /* empty if unknown */
    const char *stack;                     /* "ROCm", "PAL" or "Orca" on amd-app; else empty */
    const char *reason;                    /* why it was chosen, or lost */
    uint64_t memory, max_allocation;
    uint32_t compute_units;
    bool integrated;
    bool usable; /* it passed its self-test */
    bool selected;
} clinfer_device_info;

typedef struct clinfer_selection_info {
    const char *platform; /* "cpu" if no device is used; NULL if the request cannot be met */
    const char *device, *reason;
    const char *policy;           /* the policy file in use, or empty */
    const clinfer_error *refusal; /* why the request cannot be met; else NULL */
} clinfer_selection_info;

typedef struct clinfer_devices clinfer_devices;

/* Lists and self-tests every device, and chooses as loading a model would. */
CLINFER_API clinfer_status clinfer_devices_list(const clinfer_device_options *options,
                                                clinfer_devices **devices, clinfer_error *error);
/* These two return NULL past the end. Results live as long as `devices`. */
CLINFER_API const clinfer_platform_info *clinfer_devices_platform(const clinfer_devices *devices,
                                                                  size_t platform);
CLINFER_API const clinfer_device_info *clinfer_devices_device(const clinfer_devices *devices,
                                                              size_t platform, size_t device);
CLINFER_API const clinfer_selection_info *clinfer_devices_selection(const clinfer_devices *devices);
CLINFER_API void clinfer_devices_free(clinfer_devices *devices);

#ifdef __cplusplus
}
#endif

#endif
