/* What a GPU's PCI id says about it. */
#pragma once

#include "doctor/snapshot.h"
#include "platform/amd.h"

/* In place of a gfx target, for a GPU that a text gives only the name of. */
#define AMD_OBSOLETE "TeraScale"
#define INTEL_OBSOLETE "Gen7 or older"
#define INTEL_LEGACY "Gen8 to Gen11"
#define INTEL_ALCHEMIST "Alchemist"
#define INTEL_ALDER_LAKE_N "Alder Lake-N"
#define INTEL_METEOR_LAKE "Meteor Lake"
#define INTEL_XE2 "Xe2"

/* Never NULL: a GPU that is not AMD's, or not in the table, gets empty names. */
const struct chip *chip_of(const struct gpu_facts *gpu);

/* Intel's Gen8, 9 and 11, which its runtime dropped after 24.35. */
bool chip_is_legacy_intel(const struct gpu_facts *gpu);
/* Older than GCN or Gen8, where today's OpenCL drivers begin. */
bool chip_is_obsolete(const struct gpu_facts *gpu);
/* GCN 1 and 2. */
bool chip_predates_rocm(const struct gpu_facts *gpu);
bool chip_is_integrated(const struct gpu_facts *gpu);
/* The version before which ROCm, Mesa or Intel's runtime lacks it; empty if none is known. */
const char *chip_first_release(const struct gpu_facts *gpu, enum driver driver);
/* The same for the kernel, as it is released. */
const char *chip_first_kernel(const struct gpu_facts *gpu);
/* "AMD", "NVIDIA" or "Intel"; NULL for the makers of mere display adapters. */
const char *chip_vendor(uint32_t vendor_id);
