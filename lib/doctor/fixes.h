/* Fixes that several checks give, spelled for the snapshot's distribution. Each adds lines to the
 * current finding. */
#pragma once

#include "doctor/diagnosis.h"

/* The advice, package and command in the fault's row. */
void fix_as_usual(struct diagnosis *diagnosis);

/* For an unknown distribution these give a command for each family. */
void fix_install(struct diagnosis *diagnosis, enum package package);
void fix_reinstall(struct diagnosis *diagnosis, enum package package);
void fix_upgrade_system(struct diagnosis *diagnosis);
void fix_newer_mesa(struct diagnosis *diagnosis);
enum package driver_package(enum driver driver);

/* Sets a variable now, and for later logins. */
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
