#include "platform/causes.h"

#include "base/sizes.h"

#include <stdio.h>
#include <string.h>

#define RESET "the kernel reset the GPU, and the driver lost its context"
#define NO_ROOM "the GPU has no memory left for a launch"
#define BAD_ADDRESS "a GPU kernel used an address that it may not"
#define QUEUE_ERROR "ROCm ended the program after an error in a GPU queue"

/* The more specific of two rows that match one message comes first. */
const struct known_cause known_causes[] = {
    {"no-loader", "libOpenCL.so.1" NOT_FOUND, NULL, "no OpenCL loader is installed"},
    {"no-dev-symlink", "libOpenCL.so" NOT_FOUND, NULL, "the name libOpenCL.so is missing"},
    {"no-dev-symlink", "cannot find -lOpenCL", NULL, "the name libOpenCL.so is missing"},
    {"clblast-unusable", "libclblast.so", NOT_FOUND, "CLBlast is not installed"},
    {"icd-stale-path", "/libamdocl64.so" NOT_FOUND, NULL,
     "an .icd file names a ROCm library that is gone"},
    {"icd-library-not-on-path", "libamdocl64.so" NOT_FOUND, NULL,
     "ROCm's OpenCL library is not where the linker looks"},
    {"clover-removed", "libMesaOpenCL.so.1" NOT_FOUND, NULL,
     "Clover is registered, but no longer installed"},
    {"icd-stale-path", "OpenCL.so.1" NOT_FOUND, NULL, "an .icd file names a library that is gone"},
    {"icd-stale-path", "opencl.so.1" NOT_FOUND, NULL, "an .icd file names a library that is gone"},
    {"icd-unusable-file", WRONG_CLASS, NULL, "a library is built for another word size"},
    {"icd-missing-dependency", "libtinfo.so.5" NOT_FOUND, NULL,
     "the driver needs libtinfo.so.5, which is not installed"},
    {"icd-missing-dependency", "libLLVM", NOT_FOUND, "the driver's LLVM library is missing"},
    {"icd-missing-dependency", "dlerror: ", NOT_FOUND, "a library that a driver needs is missing"},
    {"icd-missing-dependency", "error while dlopening the IDL", NULL,
     "the loader could not load a driver"},
    {"libdrm-skew", "undefined symbol: amdgpu_", NULL, "libdrm does not match the AMD driver"},
    {"loader-shadowed", "libOpenCL.so.1: no version information", NULL,
     "an SDK's OpenCL loader is used in place of the system's"},
    {"loader-shadowed", "version `OPENCL_", "not found", "the OpenCL loader in use is too old"},
    {"loader-shadowed", "your OpenCL library only supports", NULL,
     "the OpenCL loader in use is older than a driver"},
    {"private-vendor-directory", "No ICDs were found", NULL,
     "conda's loader does not see the system's drivers"},
    {"llvm-clash", "registered more than once", "Option '",
     "two users of LLVM clash in one process"},
    {"llvm-clash", "inconsistency in registered CommandLine options", NULL,
     "two users of LLVM clash in one process"},
    {"enumeration-hang", "cp queue preemption time out", NULL, "AMD's compute queue is stuck"},
    {"enumeration-hang", "qcm fence wait loop timeout expired", NULL,
     "AMD's compute queue is stuck"},
    {"rusticl-no-libclc", "Libclc failed to load", NULL, "Rusticl lacks libclc's SPIR-V files"},
    {"clang-headers-missing", "'opencl-c-base.h' file not found", NULL,
     "the driver's compiler lacks clang's headers"},
    {"clang-headers-missing", "'opencl-c.h' file not found", NULL,
     "the driver's compiler lacks clang's headers"},
    {"clang-headers-missing", "malformed or corrupted AST file", NULL,
     "the driver's compiler lacks clang's headers"},
    {"clover-missing-bitcode", "-mesa-mesa3d.bc", "No such file",
     "Clover has no libclc bitcode for this chip"},
    {"clover-missing-bitcode", "cannot open file", "/clc/",
     "Clover has no libclc bitcode for this chip"},
    {"clover-header-error", "'clc/", "file not found", "Clover lacks libclc's headers"},
    {"clover-opencl-1.1", "version 1.1 does not support", NULL,
     "the kernels need more than the driver's OpenCL 1.1"},
    {"clover-removed", "no platform matching 'Clover'", NULL,
     "the program asks for Clover, which is not there"},
    {"mesa-compiler-abort", "LLVM ERROR: Cannot select", NULL,
     "a bug in the driver's compiler ended the process"},
    {"device-node-permission", "/dev/kfd", "Permission denied", "this user may not open /dev/kfd"},
    {"device-node-permission", "/dev/dri/renderD", "Permission denied",
     "this user may not open the GPU's render node"},
    {"container-no-devices", "/dev/kfd", "No such file", "/dev/kfd, which ROCm needs, is absent"},
    {"selinux-denies-gpu", "denied", "dri_device_t", "SELinux denies access to the GPU"},
    {"selinux-denies-gpu", "denied", "hsa_device_t", "SELinux denies access to the GPU"},
    {"flatpak-or-snap", "apparmor=\"DENIED\"", "/dev/kfd", "AppArmor denies access to the GPU"},
    {"flatpak-or-snap", "apparmor=\"DENIED\"", "/dev/dri/", "AppArmor denies access to the GPU"},
    {"hsa-override-or-mask", "HSA_OVERRIDE_GFX_VERSION", "is invalid",
     "HSA_OVERRIDE_GFX_VERSION is not three dotted numbers"},
    {"pcie-atomics", "PCI rejects atomics", NULL, "the card's slot lacks the atomics ROCm needs"},
    {"nvidia-version-mismatch", "NVRM: API mismatch", NULL,
     "NVIDIA's libraries and kernel module differ in version"},
    {"nvidia-version-mismatch", "Driver/library version mismatch", NULL,
     "NVIDIA's libraries and kernel module differ in version"},
    {"intel-runtime-broken", "Small BAR detected", NULL,
     "Intel's runtime may refuse a card without Resizable BAR"},
    {"si-cik-kernel-driver", "not supported in kfd", NULL, "ROCm cannot use a card this old"},
    {"rocm-kernel-skew", "Incompatible kernel and userspace", NULL,
     "this ROCm needs a newer kernel"},
    {"wrong-device", "ggml_opencl: warning, not a GPU", NULL, "the program chose a CPU device"},
    {"wrong-device", "ggml_opencl: no platform matching", NULL,
     "GGML_OPENCL_PLATFORM names no platform"},
    {"wrong-device", "ggml_opencl: no device matching", NULL, "GGML_OPENCL_DEVICE names no device"},
    {"wrong-device", "ggml_opencl: invalid device number", NULL,
     "GGML_OPENCL_DEVICE is past the platform's last device"},
    {"wrong-device", "ggml_opencl: selected platform", "does not have any devices",
     "the program chose an empty platform"},
    {"gpu-not-reached", "ggml_opencl: ", "unsupported GPU",
     "llama.cpp's OpenCL backend takes only Adreno and Intel GPUs"},
    {"gpu-watchdog", "amdgpu", "GPU reset begin", "the kernel reset a GPU that seemed stuck"},
    {"gpu-watchdog", " timeout, ", "signaled seq", "the kernel stopped a job that ran too long"},
    {"gpu-watchdog", " timeout, but soft recovered", NULL,
     "the kernel stopped a job that ran too long"},
    {"gpu-watchdog", "Fence expiration time out", NULL,
     "the kernel stopped a job that ran too long"},
    {"gpu-watchdog", "context reset due to GPU hang", NULL,
     "the kernel reset a GPU that seemed stuck"},
    {"gpu-watchdog", "The CS has", "context is innocent",
     "the kernel reset the GPU because of another program's job"},
    {"gpu-watchdog", "The CS has cancelled", NULL, RESET},
    {"gpu-watchdog", "The CS has been cancelled", NULL, RESET},
    /* Mesa adds the kernel's errno: ECANCELED, ENOMEM, EINVAL. */
    {"gpu-watchdog", "The CS has been rejected", "(-125)", RESET},
    {"out-of-device-memory", "The CS has been rejected", "(-12)", NO_ROOM},
    {"out-of-device-memory", "Not enough memory for command submission", NULL, NO_ROOM},
    {"gpu-fault", "The CS has been rejected", "(-22)", "the kernel found Mesa's commands invalid"},
    {"gpu-watchdog", "The CS has been rejected", NULL,
     "the kernel refused Mesa's commands, as it does after a GPU reset"},
    {"gpu-watchdog", "HW Exception by GPU node", "GPU Hang", RESET},
    {"gpu-fault", "HW Exception by GPU node", NULL, "the GPU reported a hardware error"},
    {"gpu-fault", "Memory access fault by GPU node", NULL, BAD_ADDRESS},
    {"gpu-fault", "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", NULL, BAD_ADDRESS},
    {"gpu-fault", "HSA_STATUS_ERROR_MEMORY_FAULT", NULL, BAD_ADDRESS},
    {"gpu-fault", "HSA_STATUS_ERROR_EXCEPTION", NULL, "a GPU kernel raised a hardware exception"},
    {"gpu-fault", "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", NULL,
     "a GPU kernel has an instruction that this chip lacks"},
    {"hsa-override-or-mask", "HSA_STATUS_ERROR_INVALID_ISA", NULL,
     "ROCm was given code for another chip"},
    {"out-of-device-memory", "HSA_STATUS_ERROR_OUT_OF_RESOURCES", "aborting", NO_ROOM},
    {"gpu-not-reached", "HSA_STATUS_ERROR_OUT_OF_RESOURCES", NULL,
     "ROCm could not open the GPU, or ran out of memory"},
    {"gpu-fault", "HSA_STATUS_ERROR", "aborting", QUEUE_ERROR},
    {"gpu-fault", "callbackQueue aborting", NULL, QUEUE_ERROR},
    {"opencl-status", "HSA_STATUS_ERROR", NULL, "a call into ROCm's runtime failed"},
    {"pocl-unknown-cpu", "unknown target CPU 'generic'", NULL,
     "PoCL's LLVM does not know this CPU"},
    {0},
};

_Static_assert(COUNT_OF(known_causes) <= MAX_CAUSES, "a snapshot has room for every cause");

const struct known_cause *known_cause_find(const char *text)
{
    for (const struct known_cause *cause = known_causes; cause->text; cause++)
        if (strstr(text, cause->text) && (!cause->also || strstr(text, cause->also)))
            return cause;
    return NULL;
}

void known_cause_append(char *message, size_t size)
{
    const struct known_cause *cause = known_cause_find(message);
    size_t length = strlen(message);
    if (cause)
        snprintf(message + length, size - length, " (%s)", cause->meaning);
}
