/* Everything the doctor knows about a machine. Plain data: gathering, a saved file or any
 * pasted text fills it, and the checks only read it. Unknown texts are empty. */
#pragma once

#include "base/bytes.h"
#include "doctor/redact.h"
#include "platform/causes.h"
#include "platform/inventory.h"
#include "platform/pci.h"
#include "platform/selftest.h"

#define SNAPSHOT_VERSION 1
#define MAX_PLATFORMS 32
#define MAX_DEVICES 64
#define MAX_NODES (MAX_PCI_GPUS + 4)
#define MAX_VARIABLES 48
#define MAX_LOG_LINES (MAX_CAUSES + 128) /* one for each known message and status at most */

enum source {
    SOURCE_HOST,
    SOURCE_CLINFO,
    SOURCE_CLINFO_LIST, /* names only */
    SOURCE_TEXT,        /* pasted, without clinfo's output */
};

/* What a pasted text says or shows. A clue that is false is unknown. */
enum clue {
    CLUE_PLATFORMS_LISTED, /* all of them */
    CLUE_ICDS_LISTED,      /* likewise */
    CLUE_NO_PLATFORM,      /* some program finds none */
    CLUE_NO_GPU,
    CLUE_ONE_OF_TWO,  /* like cards is listed */
    CLUE_FOUND_AGAIN, /* the GPU was missing, and is no longer */
    CLUE_ONLY_OTHERS, /* clinfo is said to list only other devices */
    CLUE_ON_TOPIC,    /* it speaks of OpenCL */
    CLUE_COMPLAINT,   /* something fails, it is not clear what */
    CLUE_CRASHES,     /* while it lists devices */
    CLUE_HANGS,
    CLUE_STALLS,   /* a program hangs before it shows any work */
    CLUE_SEGFAULT, /* at any stage */
    CLUE_IN_LLVM,  /* a backtrace has its frames */
    CLUE_USES_OPENGL,
    CLUE_FAILS_AT_WORK, /* so it had a device */
    CLUE_WRONG_RESULTS,
    CLUE_LISTED_TWICE,
    CLUE_WRONG_DEVICE,
    CLUE_TOOK_CPU,
    CLUE_HAS_DEVICE, /* a program says which it uses */
    CLUE_DISGUISED,  /* ROCm gives a board the target of another family */
    CLUE_WANTS_CPU,
    CLUE_HAS_NO_GPU,
    CLUE_BUFFER_LIMIT,
    CLUE_LONG_KERNEL,
    CLUE_SMALL_MEMORY,
    CLUE_BUILD_FAILS,
    CLUE_EMPTY_BUILD_LOG,
    CLUE_COMPILER_SPEAKS, /* it names a place in the program's source */
    CLUE_EVERY_PROGRAM,
    CLUE_PROGRAM_HAS_GPU, /* its own output lists one, and nothing says that it is missing */
    CLUE_REFUSED,         /* the program sees the device, and leaves it out */
    CLUE_NO_OPENCL_IN_IT, /* this release of the program has none */
    CLUE_BUILT_WITHOUT,   /* this build has none */
    CLUE_NEEDS_FP16,
    CLUE_NEEDS_FP64,
    CLUE_NO_DEV_NAME,
    CLUE_LOADER_FAILS,    /* a program cannot load it, by whatever name */
    CLUE_DEV_NAME_FAILS,  /* by the name libOpenCL.so */
    CLUE_LACKS_LIBRARY,   /* one that ROCm's compiler needs */
    CLUE_LOADER_VARIABLE, /* one is spoken of */
    CLUE_SDK_SCRIPT,      /* oneAPI's, which sets one */
    CLUE_SDK_LOADER,      /* the program uses CUDA's */
    CLUE_SECOND_FOLDER,   /* of .icd files */
    CLUE_ROCM_CLINFO,
    CLUE_ROCMINFO_WORKS,
    CLUE_EMPTY_PLATFORM,  /* one is spoken of */
    CLUE_WORKS_OUTSIDE,   /* for clinfo, or on the host */
    CLUE_SOMETHING_WORKS, /* and it is not known to do without OpenCL */
    CLUE_FAILS_OUTSIDE,   /* of its sandbox or environment too */
    CLUE_WORKS_AS_ROOT,
    CLUE_OTHER_USER_WORKS,
    CLUE_ROOT_CURES, /* after one run as root it works for all */
    CLUE_FAILS_AS_ROOT,
    CLUE_IN_GROUPS, /* those that own the GPU's nodes */
    CLUE_LACKS_GROUPS,
    CLUE_ONLY_VIDEO_GROUP,
    CLUE_SERVICE,
    CLUE_STRICT_UNIT,
    CLUE_SELINUX, /* it denies something, or all works without it */
    CLUE_CONDA,
    CLUE_CONDA_BRIDGED, /* it was given the system's drivers */
    CLUE_BUNDLED,       /* an AppImage, or a program that brings its libraries */
    CLUE_WORD_SIZE,     /* the program has 32 bits */
    CLUE_FROM_DESKTOP,
    CLUE_REMOTE, /* a login that is not at the machine's seat */
    CLUE_READ_ONLY_HOME,
    CLUE_WSL,
    CLUE_VIRTUAL_MACHINE,
    CLUE_DESKTOP_GUEST, /* of a kind that passes no card through */
    CLUE_LESSER_SLOT,   /* a riser, the chipset's, or PCIe 2 */
    CLUE_SMALL_BAR,
    CLUE_AFTER_SUSPEND,
    CLUE_AFTER_UPGRADE,
    CLUE_DRIVER_UPGRADED, /* and not only the program or the system */
    CLUE_DRIVER_CURRENT,  /* it is said to be a recent release */
    CLUE_NO_REBOOT,
    CLUE_WORKED_BEFORE,
    CLUE_OLDER_WORKS,   /* another release of the driver or the kernel does */
    CLUE_RESTART_CURES, /* it fails only when the machine starts it */
    CLUE_SECURE_BOOT,
    CLUE_USES_DKMS,
    CLUE_POWERED_OFF,  /* a laptop's switch has turned its card off */
    CLUE_MODULE_FAILS, /* the GPU's kernel driver does not load */
    CLUE_CUDA_WORKS,
    CLUE_VIDEO_WORKS,  /* VA-API or Vulkan does, so the render node opens */
    CLUE_NODES_PASSED, /* to a container */
    CLUE_ONLY_DRI_PASSED,
    CLUE_NO_NODES_PASSED,
    CLUE_READY_IMAGE, /* one that is made for GPUs, and so has a driver */
    CLUE_HAS_ROCM,
    CLUE_HAS_AMDGPU_PRO,
    CLUE_HAS_AMD_OPENCL, /* that part of either */
    CLUE_HAS_MESA,
    CLUE_HAS_CLOVER,
    CLUE_CLOVER_DEVICE, /* a device is named as Mesa did before Rusticl */
    CLUE_HAS_RUSTICL,
    CLUE_HAS_POCL,
    CLUE_CLBLAST,
    CLUE_HAS_BEIGNET,
    CLUE_DRIVER_INSTALLED,  /* of whatever kind */
    CLUE_NOTHING_INSTALLED, /* beyond what came with the system */
    CLUE_LEFT_OUT,          /* AMD's installer was not asked for OpenCL */
    CLUE_DRIVER_REMOVED,
    CLUE_HAS_NVIDIA,
    CLUE_HAS_INTEL,
    CLUE_COUNT,
};

enum sandbox {
    SANDBOX_NONE,
    SANDBOX_DOCKER,
    SANDBOX_PODMAN,
    SANDBOX_CONTAINER, /* of another kind */
    SANDBOX_FLATPAK,
    SANDBOX_SNAP,
};

struct system_facts {
    char name[128];                     /* os-release's PRETTY_NAME, */
    char id[32], like[64], release[32]; /* ID, ID_LIKE and VERSION_ID */
    char kernel[128];
    bool assumed; /* the distribution is this machine's, as the text names none */
    enum sandbox sandbox;
    bool needs_no_sudo;
    bool selinux_enforcing;
    bool kernel_log_read;
    bool has_kfd_topology;
    bool has_nvidia_uvm; /* the kernel module */
};

struct gpu_facts {
    struct pci_gpu pci; /* `device_id` is 0 for a GPU that only a driver tells of */
    char name[256];
    char gfx[16];         /* as a driver names it, for such a GPU */
    char render_node[32]; /* "/dev/dri/renderD128" */
    bool in_kfd;
    bool unbound; /* a pasted text shows that it has no kernel driver */
    bool integrated;
};

enum node_state {
    NODE_MISSING,
    NODE_OPENS,
    NODE_DENIED,  /* EACCES */
    NODE_BLOCKED, /* EPERM: a container's device rules */
    NODE_FAILS,
    NODE_UNTRIED, /* a pasted text shows only that it exists */
};

struct node_facts {
    char path[32];
    enum node_state state;
    uint32_t mode, group_id;
    char group[64];
    bool mode_allows; /* this process, by its ids */
};

struct loader_facts {
    struct loader loader;
    char system_path[1024]; /* the distribution's loader, whether in use or not */
    bool has_unversioned_name;
    bool lacks_opencl_3;
    /* All drivers started in one process through the loader, as other programs start them. */
    bool joint_tried;
    enum selftest_outcome joint_outcome;
    char joint_problem[1024];
    char joint_platforms[1024]; /* their names, each followed by a newline */
};

struct icd_facts {
    struct icd icd;
    char found_at[1024]; /* a library of that name in a usual place, if it did not load */
};

/* A file that names a driver, but that the loader does not read. */
struct unread_icd {
    char file[1024], library[1024];
    bool misnamed; /* otherwise it lies in another directory */
};

struct platform_facts {
    struct platform platform; /* only `driver`, `name` and `version` are kept */
    uint32_t icd;             /* on a host */
    bool cut_off;             /* the pasted text ends before its devices */
    bool needs_variables;     /* only those that clinfer sets for itself make it appear */
};

struct device_facts {
    struct device device;
    uint32_t platform;
    bool tested;
    struct selftest test;
    bool needs_variables;
    bool has_watchdog;
};

enum path_kind {
    PATH_NONE,
    PATH_FILE,
    PATH_DIRECTORY,
};

struct variable {
    char name[64], value[1024];
    enum path_kind names; /* what the value is, taken as a path */
};

struct software_facts {
    char mesa[64], rocm[64], intel[64], clblast[64], nvidia_module[64], nvidia_library[64];
    char nvidia_path[1024], amd_libdrm_path[1024];
    char clblast_problem[1024];
    bool mesa_removed; /* dpkg keeps only its .icd files */
    bool has_libclc_spirv, has_libclc_headers;
    char libclc_targets[2048]; /* chips with bitcode for Clover, each between spaces */
};

struct log_line {
    char text[512];
    uint32_t number; /* in a pasted text or a program's output; 0 in the kernel's log */
};

/* The other program, which fails. A pasted text gives at most its names. */
struct program_facts {
    char name[256];
    char unit[128], user[64]; /* systemd's, and the account that it runs as */
    char application[128];    /* Flatpak's or Snap's name for it */
    bool examined;            /* so the rest is known */
    bool traced;              /* from start to end, so what it did not open it does not need */
    bool has_variables;       /* they could be read */
    bool is_user_unit;
    enum sandbox sandbox;
    char loader[1024], vendor_directory[1024];
    char wanted_loader[32]; /* the name that it looked for in vain */
    char icd_files[2048];   /* their names, each followed by a newline */
    char drivers[2048];     /* the libraries that it loaded, likewise */
    char closed_node[32];   /* one that it cannot open */
    enum node_state node_state;
    char restrictions[256]; /* the unit's settings that keep drivers from working */
    char unseen[256];       /* what this user may not read of it */
};

struct choice {
    char platform[32]; /* "cpu", or empty if the request cannot be met */
    char device[256], reason[1200];
};

struct snapshot {
    enum source source;
    struct system_facts system;
    struct loader_facts loader;
    struct software_facts software;
    struct choice choice;
    struct program_facts program;
    bool clues[CLUE_COUNT];
    struct gpu_facts gpus[MAX_PCI_GPUS];
    struct node_facts nodes[MAX_NODES];
    struct icd_facts icds[MAX_ICDS];
    struct unread_icd unread[MAX_ICDS];
    struct platform_facts platforms[MAX_PLATFORMS];
    struct device_facts devices[MAX_DEVICES];
    struct variable variables[MAX_VARIABLES], program_variables[MAX_VARIABLES];
    struct log_line log[MAX_LOG_LINES]; /* known messages in the kernel's log, or the pasted text */
    size_t gpu_count, node_count, icd_count, unread_count, platform_count, device_count;
    size_t variable_count, program_variable_count, log_count;
};

/* Loops over the lists, for reading. */
#define EACH_OF(type, item, array, count)                                                          \
    for (const struct type *(item) = (array); (item) < (array) + (count); (item)++)
#define EACH_GPU(item, snapshot) EACH_OF (gpu_facts, item, (snapshot)->gpus, (snapshot)->gpu_count)
#define EACH_ICD(item, snapshot) EACH_OF (icd_facts, item, (snapshot)->icds, (snapshot)->icd_count)
#define EACH_UNREAD(item, snapshot)                                                                \
    EACH_OF (unread_icd, item, (snapshot)->unread, (snapshot)->unread_count)
#define EACH_PLATFORM(item, snapshot)                                                              \
    EACH_OF (platform_facts, item, (snapshot)->platforms, (snapshot)->platform_count)
#define EACH_DEVICE(item, snapshot)                                                                \
    EACH_OF (device_facts, item, (snapshot)->devices, (snapshot)->device_count)
#define EACH_VARIABLE(item, snapshot)                                                              \
    EACH_OF (variable, item, (snapshot)->variables, (snapshot)->variable_count)
#define EACH_LINE(item, snapshot) EACH_OF (log_line, item, (snapshot)->log, (snapshot)->log_count)

clinfer_status snapshot_write(const struct snapshot *snapshot, struct identity *identity,
                              struct bytes *json, clinfer_error *error);
/* Fills a zeroed snapshot. `name` is for messages. Absent keys stay zero; unknown ones are
 * skipped. */
clinfer_status snapshot_read(const char *name, const char *json, struct snapshot *snapshot,
                             clinfer_error *error);

/* The known messages and statuses that a log has a line for. Start it zeroed. */
struct noted {
    bool causes[MAX_CAUSES], statuses[MAX_LOG_LINES - MAX_CAUSES];
};

/* Keeps the line if it holds a message, or with a `number` a status, that is not noted yet. */
void snapshot_note_line(struct snapshot *snapshot, struct noted *noted, const char *line,
                        size_t number);
/* Keeps NAME=VALUE, of which `length` bytes count, if it concerns OpenCL. Else NULL. */
struct variable *variables_note(struct variable *variables, size_t *count, const char *entry,
                                size_t length);
/* Adds the GPUs that drivers list but the PCI bus does not, and names those without a name. */
void snapshot_adopt_gpus(struct snapshot *snapshot);
/* Derives what each device's platform and texts imply. */
void snapshot_identify_devices(struct snapshot *snapshot);
