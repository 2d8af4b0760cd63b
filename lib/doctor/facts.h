/* Questions about a snapshot that several checks ask. */
#pragma once

#include "doctor/chips.h"
#include "doctor/snapshot.h"

/* It was gathered on the machine, so what it lacks is absent. What a paste lacks is unknown. */
bool is_live(const struct snapshot *snapshot);

/* NULL if it is unset. */
const struct variable *find_variable(const struct snapshot *snapshot, const char *name);
const struct variable *find_program_variable(const struct snapshot *snapshot, const char *name);
/* Empty if it is unset. */
const char *variable_value(const struct snapshot *snapshot, const char *name);
/* NULL if it was not looked at. */
const struct node_facts *find_node(const struct snapshot *snapshot, const char *path);
/* False if its state is unknown. */
bool node_is(const struct snapshot *snapshot, const char *path, enum node_state state);
/* The first line of the log, or `text` itself, if it holds a known message of this fault. */
const char *log_showing(const struct snapshot *snapshot, const char *fault);
bool log_matches(const struct snapshot *snapshot, const char *pattern); /* as text_matches */
bool text_shows(const char *text, const char *fault);

bool system_is(const struct snapshot *snapshot, const char *id);
bool in_container(const struct snapshot *snapshot);
bool in_wsl(const struct snapshot *snapshot);
/* Whether ROCm is known to be older than a release, or at least that, if only by its build. */
bool rocm_below(const struct snapshot *snapshot, const char *release);
bool rocm_from(const struct snapshot *snapshot, const char *release);
/* The version of Mesa from wherever it is known; else empty. */
const char *mesa_version(const struct snapshot *snapshot);

enum driver icd_driver(const struct snapshot *snapshot, const struct icd_facts *icd);
bool icd_is_xilinx(const struct icd *icd);
/* The .icd file, or else the library. */
const char *icd_label(const struct icd_facts *icd);
/* Its problem, or else what it printed. */
const char *icd_words(const struct icd_facts *icd);
bool icd_has_device(const struct snapshot *snapshot, const struct icd_facts *icd);
/* The first of that driver, or NULL. */
const struct icd_facts *find_icd(const struct snapshot *snapshot, enum driver driver);
const struct platform_facts *find_platform(const struct snapshot *snapshot, enum driver driver);
/* AMD-APP starts, and nothing says that it is PAL or Orca. */
bool uses_rocm(const struct snapshot *snapshot);
bool rocm_lacks(const struct snapshot *snapshot, const struct gpu_facts *gpu);
bool driver_is_for(enum driver driver, const struct gpu_facts *gpu);
/* "Rusticl", "AMD-APP", ... */
const char *driver_name(enum driver driver);

/* It builds and runs kernels, or nothing says otherwise. CLBlast is judged apart. */
bool device_works(const struct device_facts *device);
/* Whether a stage was tried and did not pass. */
bool device_failed(const struct device_facts *device);
bool device_is_gpu(const struct snapshot *snapshot, const struct device_facts *device,
                   const struct gpu_facts *gpu);
/* The board's name, or else the device's without the versions that Mesa adds. */
struct label {
    char text[256];
} device_label(const struct device_facts *device);
/* These add the PCI address where the name alone does not tell which card it is. */
struct label gpu_title(const struct snapshot *snapshot, const struct gpu_facts *gpu);
struct label device_title_in(const struct snapshot *snapshot, const struct device_facts *device);
/* It is known to have no device. */
bool platform_is_empty(const struct snapshot *snapshot, const struct platform_facts *platform);
/* The same of that driver's first platform, if it has one. */
bool driver_is_empty(const struct snapshot *snapshot, enum driver driver);
/* The one driver that lists GPUs; DRIVER_OTHER if there are none or several. */
enum driver sole_driver(const struct snapshot *snapshot);
/* The first GPU that no driver serves, or else the best; NULL if none is known. */
const struct gpu_facts *main_gpu(const struct snapshot *snapshot);
/* Of that GPU, or else as the drivers suggest; 0 if nothing does. */
uint32_t main_vendor(const struct snapshot *snapshot);
bool any_device_works(const struct snapshot *snapshot);
bool any_gpu_works(const struct snapshot *snapshot);

/* The device under which programs other than clinfer see the GPU in a driver, or NULL. */
const struct device_facts *gpu_device(const struct snapshot *snapshot, const struct gpu_facts *gpu,
                                      enum driver driver);
/* The best such device that works, in any driver, or NULL. */
const struct device_facts *gpu_server(const struct snapshot *snapshot, const struct gpu_facts *gpu);
/* By any driver, working or not, if only with the variables that clinfer sets. */
bool gpu_is_listed(const struct snapshot *snapshot, const struct gpu_facts *gpu);
/* No driver serves it, and that matters: it is not obsolete, kept for virtual machines, left
 * outside a container, or the integrated partner of a GPU that works. */
bool gpu_is_stranded(const struct snapshot *snapshot, const struct gpu_facts *gpu);
bool any_gpu_stranded(const struct snapshot *snapshot);
bool has_gpu(const struct snapshot *snapshot);

/* "cannot build kernels", "passes every test", ... */
const char *test_result_text(const struct selftest *test);
