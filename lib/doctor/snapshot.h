/* Everything the doctor knows about a machine. Plain data: gathering, a saved file or pasted
 * clinfo output fills it, and the checks only read it. Unknown texts are empty. */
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
#define MAX_LOG_LINES MAX_CAUSES /* one for each fault at most */

enum source {
    SOURCE_HOST,
    SOURCE_CLINFO,
    SOURCE_CLINFO_LIST, /* names only */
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
    bool integrated;
};

enum node_state {
    NODE_MISSING,
    NODE_OPENS,
    NODE_DENIED,  /* EACCES */
    NODE_BLOCKED, /* EPERM: a container's device rules */
    NODE_FAILS,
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
    struct gpu_facts gpus[MAX_PCI_GPUS];
    struct node_facts nodes[MAX_NODES];
    struct icd_facts icds[MAX_ICDS];
    struct unread_icd unread[MAX_ICDS];
    struct platform_facts platforms[MAX_PLATFORMS];
    struct device_facts devices[MAX_DEVICES];
    struct variable variables[MAX_VARIABLES];
    struct log_line log[MAX_LOG_LINES]; /* known messages in the kernel's log, or the pasted text */
    size_t gpu_count, node_count, icd_count, unread_count, platform_count, device_count;
    size_t variable_count, log_count;
};

/* Loops over the lists, for reading. */
#define EACH_OF(type, item, array, count)                                                          \
    for (const struct type *(item) = (array); (item) < (array) + (count); (item)++)
#define EACH_GPU(item, snapshot) EACH_OF(gpu_facts, item, (snapshot)->gpus, (snapshot)->gpu_count)
#define EACH_ICD(item, snapshot) EACH_OF(icd_facts, item, (snapshot)->icds, (snapshot)->icd_count)
#define EACH_UNREAD(item, snapshot)                                                                \
    EACH_OF(unread_icd, item, (snapshot)->unread, (snapshot)->unread_count)
#define EACH_PLATFORM(item, snapshot)                                                              \
    EACH_OF(platform_facts, item, (snapshot)->platforms, (snapshot)->platform_count)
#define EACH_DEVICE(item, snapshot)                                                                \
    EACH_OF(device_facts, item, (snapshot)->devices, (snapshot)->device_count)
#define EACH_VARIABLE(item, snapshot)                                                              \
    EACH_OF(variable, item, (snapshot)->variables, (snapshot)->variable_count)

clinfer_status snapshot_write(const struct snapshot *snapshot, struct identity *identity,
                              struct bytes *json, clinfer_error *error);
/* Fills a zeroed snapshot. `name` is for messages. Absent keys stay zero; unknown ones are
 * skipped. */
clinfer_status snapshot_read(const char *name, const char *json, struct snapshot *snapshot,
                             clinfer_error *error);

/* Keeps the line if it holds a known message that the log does not have yet. */
void snapshot_note_line(struct snapshot *snapshot, const char *line);
/* Adds the GPUs that drivers list but the PCI bus does not, and names those without a name. */
void snapshot_adopt_gpus(struct snapshot *snapshot);
/* Derives what each device's platform and texts imply. */
void snapshot_identify_devices(struct snapshot *snapshot);
