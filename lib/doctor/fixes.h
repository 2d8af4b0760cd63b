/* Fixes that several checks give, spelled for the snapshot's distribution. Each adds lines to the
 * current finding. */
#pragma once

#include "doctor/diagnosis.h"

/* The fault's own fix, or else the advice, package and command in its row. */
void fix_as_usual(struct diagnosis *diagnosis);

/* For an unknown distribution these give a command for each family. */
void fix_install(struct diagnosis *diagnosis, enum package package);
void fix_reinstall(struct diagnosis *diagnosis, enum package package);
void fix_upgrade_system(struct diagnosis *diagnosis);
void fix_newer_mesa(struct diagnosis *diagnosis);
/* ROCm, Intel's runtime or Mesa. */
void fix_newer_driver(struct diagnosis *diagnosis, enum driver driver);
/* Says so, and returns true, if that driver was not installed from the distribution. */
bool fix_own_copy(struct diagnosis *diagnosis, enum driver driver);
enum package driver_package(enum driver driver);

/* The sandbox of the program that fails, and its name there or a stand-in, as a shell's word. */
enum sandbox program_sandbox(const struct snapshot *snapshot);
const char *application_name(struct diagnosis *diagnosis);
/* Whether systemd starts it, and likewise its unit. */
bool program_is_service(const struct snapshot *snapshot);
const char *unit_name(struct diagnosis *diagnosis);
/* Adds a line to that unit's [Service] section. */
void fix_edit_unit(struct diagnosis *diagnosis, const char *setting);

/* Sets a variable for that program: in its unit or sandbox, or now and for later logins. */
void fix_set_variable(struct diagnosis *diagnosis, const char *name, const char *value);
void fix_write_icd(struct diagnosis *diagnosis, const char *file, const char *library);
/* Takes a driver off the loader's list, in a way that is easy to undo. */
void fix_disable_icd(struct diagnosis *diagnosis, const struct icd_facts *icd);

/* Installs the driver that suits a GPU. */
void fix_install_driver(struct diagnosis *diagnosis, const struct gpu_facts *gpu);
/* Points to a driver other than `broken` for a GPU: one that works, or else one to install. */
void fix_other_driver(struct diagnosis *diagnosis, const struct gpu_facts *gpu, enum driver broken);
void fix_other_driver_for(struct diagnosis *diagnosis, const struct device_facts *device);

/* Says how root can look for `pattern` in the kernel's log, if the doctor could not. */
void fix_read_kernel_log(struct diagnosis *diagnosis, const char *pattern);

/* remedies.c */
const char *node_group(struct diagnosis *diagnosis, const struct node_facts *node);
void fix_node_access(struct diagnosis *diagnosis, const struct node_facts *node);
void fix_kernel_driver_of(struct diagnosis *diagnosis, const struct gpu_facts *gpu);
void fix_intel_legacy_for(struct diagnosis *diagnosis, const struct gpu_facts *gpu);
void fix_timeout(struct diagnosis *diagnosis, uint32_t vendor_id);
void fix_fp16(struct diagnosis *diagnosis, const char *mesa);
