/* The checks, which faults.c puts in order, and what they share. */
#pragma once

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/fixes.h"
#include "doctor/messages.h"
#include "doctor/text.h"

typedef void check_function(struct diagnosis *diagnosis, const struct snapshot *snapshot);

/* check_access.c */
check_function check_wsl, check_flatpak_or_snap, check_nixos, check_container_no_devices,
    check_selinux_denies_gpu, check_device_node_permission, check_kernel_driver_missing;

/* check_devices.c */
check_function check_driver_died, check_pocl_unknown_cpu, check_max_single_allocation,
    check_out_of_device_memory, check_gpu_watchdog, check_gpu_fault, check_clblast_work_group,
    check_clblast_gemmk1, check_clblast_amd_wrong, check_clblast_unusable, check_device_self_test,
    check_probe_missing, check_gpu_not_reached, check_wrong_device, check_device_works;

/* check_icd.c */
check_function check_icd_unusable_file, check_clover_removed, check_icd_library_not_on_path,
    check_icd_stale_path, check_libdrm_skew, check_icd_missing_dependency, check_duplicate_platform,
    check_llvm_clash, check_enumeration_crash, check_enumeration_hang;

/* check_loader.c */
check_function check_no_loader, check_no_dev_symlink, check_loader_env_misuse,
    check_private_vendor_directory, check_loader_shadowed, check_fedora_loader_choice,
    check_no_icd_files;

/* check_mesa.c */
check_function check_rusticl_too_old, check_rusticl_not_enabled, check_rusticl_no_libclc,
    check_rusticl_no_fp16, check_clang_headers_missing, check_clover_missing_bitcode,
    check_clover_header_error, check_mesa_compiler_abort, check_clover_opencl_1_1;

/* check_vendors.c */
check_function check_si_cik_kernel_driver, check_rocm_kernel_skew, check_pcie_atomics,
    check_hsa_override_or_mask, check_rocm_polaris_dropped, check_nvidia_version_mismatch,
    check_nvidia_uvm, check_nvidia_container_no_icd, check_intel_legacy_gpu,
    check_intel_runtime_broken, check_driver_too_old, check_xilinx_platform;

/* These follow the others, and raise findings of any fault: of a program that was examined, of the
 * messages in a text, and of the causes that fit a symptom which nothing has explained. */
check_function check_program, check_messages, check_suspects;
/* Makes notes of the symptoms whose cause was found. */
void absorb_symptoms(struct diagnosis *diagnosis);
/* The first error that is not a mere symptom, or NULL. */
const struct finding *find_cause(const struct diagnosis *diagnosis, enum certainty least);
/* The text says that a program, or clinfo, finds no GPU. */
bool misses_gpu(const struct snapshot *snapshot);
bool has_status(const struct snapshot *snapshot, int status);

/* remedies.c */
typedef void fix_function(struct diagnosis *diagnosis);
fix_function fix_wsl, fix_sandbox, fix_container, fix_selinux, fix_permission, fix_service,
    fix_kernel_driver, fix_vendor_directory, fix_loader, fix_device_choice, fix_missing_driver,
    fix_dependency, fix_bundled_library, fix_stale_path, fix_rusticl_variable, fix_off_rocm,
    fix_off_clover, fix_nvidia_icd, fix_nvidia_uvm, fix_intel_legacy, fix_intel_runtime,
    fix_old_driver, fix_feature, fix_watchdog, fix_gpu_fault, fix_build, fix_one_at_a_time,
    fix_requirement, fix_hang, fix_old_mesa, fix_mask, fix_early_service, fix_conflict,
    fix_empty_platform;

/* Raises "DRIVER `summary` on the DEVICE", with the failed test as evidence. */
void report_device(struct diagnosis *diagnosis, const struct device_facts *device,
                   const char *summary);
/* The same, if the test failed with a known message of the current fault. */
bool report_failed_build(struct diagnosis *diagnosis, const struct device_facts *device,
                         const char *summary);
