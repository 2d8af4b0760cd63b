#include "platform/codes.h"

#include "base/sizes.h"

#include <CL/cl_ext.h>

#define OPENCL(name, meaning)                                                                      \
    {                                                                                              \
        name, #name, meaning                                                                       \
    }

const struct status_code status_codes[] = {
    OPENCL(CL_DEVICE_NOT_FOUND, "the platform has no such device"),
    OPENCL(CL_DEVICE_NOT_AVAILABLE, "the device is busy or lost"),
    OPENCL(CL_COMPILER_NOT_AVAILABLE, "the driver has no kernel compiler"),
    OPENCL(CL_MEM_OBJECT_ALLOCATION_FAILURE, "the device is out of memory"),
    OPENCL(CL_OUT_OF_RESOURCES, "the device ran out of memory, faulted or was reset"),
    OPENCL(CL_OUT_OF_HOST_MEMORY, "the driver could not get host memory or start the device"),
    OPENCL(CL_PROFILING_INFO_NOT_AVAILABLE, "the event has no timing"),
    OPENCL(CL_MEM_COPY_OVERLAP, "source and destination overlap"),
    OPENCL(CL_IMAGE_FORMAT_MISMATCH, "two images differ in format"),
    OPENCL(CL_IMAGE_FORMAT_NOT_SUPPORTED, "the device lacks this image format"),
    OPENCL(CL_BUILD_PROGRAM_FAILURE, "the driver could not compile a kernel"),
    OPENCL(CL_MAP_FAILURE, "a buffer could not be mapped"),
    OPENCL(CL_MISALIGNED_SUB_BUFFER_OFFSET, "a sub-buffer is not aligned as the device needs"),
    OPENCL(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "an earlier command failed"),
    OPENCL(CL_COMPILE_PROGRAM_FAILURE, "the driver could not compile a kernel"),
    OPENCL(CL_LINKER_NOT_AVAILABLE, "the driver has no kernel linker"),
    OPENCL(CL_LINK_PROGRAM_FAILURE, "the driver could not link a program"),
    OPENCL(CL_DEVICE_PARTITION_FAILED, "the device could not be divided"),
    OPENCL(CL_KERNEL_ARG_INFO_NOT_AVAILABLE, "the program was built without argument names"),
    OPENCL(CL_INVALID_VALUE, "an argument is wrong, or unknown to this driver"),
    OPENCL(CL_INVALID_DEVICE_TYPE, "no such device type exists"),
    OPENCL(CL_INVALID_PLATFORM, "no valid platform was chosen"),
    OPENCL(CL_INVALID_DEVICE, "the device is not part of this platform or context"),
    OPENCL(CL_INVALID_CONTEXT, "the context was never made, or is gone"),
    OPENCL(CL_INVALID_QUEUE_PROPERTIES, "the device lacks this kind of queue"),
    OPENCL(CL_INVALID_COMMAND_QUEUE, "the queue is unusable, often after a kernel faulted"),
    OPENCL(CL_INVALID_HOST_PTR, "a host pointer disagrees with the buffer's flags"),
    OPENCL(CL_INVALID_MEM_OBJECT, "a buffer is invalid, often because its allocation failed"),
    OPENCL(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "the image format is malformed"),
    OPENCL(CL_INVALID_IMAGE_SIZE, "the image is too large for the device"),
    OPENCL(CL_INVALID_SAMPLER, "a sampler is invalid"),
    OPENCL(CL_INVALID_BINARY, "a cached kernel binary does not suit this driver"),
    OPENCL(CL_INVALID_BUILD_OPTIONS, "the compiler rejects an option"),
    OPENCL(CL_INVALID_PROGRAM, "the program was never made, or is gone"),
    OPENCL(CL_INVALID_PROGRAM_EXECUTABLE,
           "the program is not built, often because its build failed"),
    OPENCL(CL_INVALID_KERNEL_NAME, "the program lacks this kernel, often because its build failed"),
    OPENCL(CL_INVALID_KERNEL_DEFINITION, "the kernel differs between devices"),
    OPENCL(CL_INVALID_KERNEL, "the kernel is invalid, often because its build failed"),
    OPENCL(CL_INVALID_ARG_INDEX, "the kernel has fewer arguments"),
    OPENCL(CL_INVALID_ARG_VALUE, "a kernel argument has a wrong value"),
    OPENCL(CL_INVALID_ARG_SIZE, "a kernel argument has a wrong size"),
    OPENCL(CL_INVALID_KERNEL_ARGS, "a kernel argument was not set"),
    OPENCL(CL_INVALID_WORK_DIMENSION, "a launch has too many dimensions"),
    OPENCL(CL_INVALID_WORK_GROUP_SIZE,
           "the work-group is too large, or does not divide the launch"),
    OPENCL(CL_INVALID_WORK_ITEM_SIZE, "the work-group is too large in one dimension"),
    OPENCL(CL_INVALID_GLOBAL_OFFSET, "a launch's offset is out of range"),
    OPENCL(CL_INVALID_EVENT_WAIT_LIST, "a list of events is malformed"),
    OPENCL(CL_INVALID_EVENT, "an event is invalid"),
    OPENCL(CL_INVALID_OPERATION, "the driver does not allow this call here"),
    OPENCL(CL_INVALID_GL_OBJECT, "an OpenGL object is invalid"),
    OPENCL(CL_INVALID_BUFFER_SIZE, "a buffer is empty, or over the device's largest allocation"),
    OPENCL(CL_INVALID_MIP_LEVEL, "the texture lacks this level"),
    OPENCL(CL_INVALID_GLOBAL_WORK_SIZE, "a launch is empty or too large"),
    OPENCL(CL_INVALID_PROPERTY, "the driver does not know a property"),
    OPENCL(CL_INVALID_IMAGE_DESCRIPTOR, "an image's description is malformed"),
    OPENCL(CL_INVALID_COMPILER_OPTIONS, "the compiler rejects an option"),
    OPENCL(CL_INVALID_LINKER_OPTIONS, "the linker rejects an option"),
    OPENCL(CL_INVALID_DEVICE_PARTITION_COUNT, "the device cannot be divided so"),
    OPENCL(CL_INVALID_PIPE_SIZE, "a pipe's size is out of range"),
    OPENCL(CL_INVALID_DEVICE_QUEUE, "a device-side queue is invalid"),
    OPENCL(CL_INVALID_SPEC_ID, "the module lacks this constant"),
    OPENCL(CL_MAX_SIZE_RESTRICTION_EXCEEDED, "an argument is larger than the kernel allows"),
    OPENCL(CL_PLATFORM_NOT_FOUND_KHR, "the loader found no driver that starts"),
    {-1024, "CLBlastNotImplemented", "CLBlast lacks this routine"},
    {-1022, "CLBlastInvalidMatrixA", "matrix A is not a valid buffer"},
    {-1021, "CLBlastInvalidMatrixB", "matrix B is not a valid buffer"},
    {-1020, "CLBlastInvalidMatrixC", "matrix C is not a valid buffer"},
    {-1019, "CLBlastInvalidVectorX", "vector X is not a valid buffer"},
    {-1018, "CLBlastInvalidVectorY", "vector Y is not a valid buffer"},
    {-1017, "CLBlastInvalidDimension", "a dimension is zero"},
    {-1016, "CLBlastInvalidLeadDimA", "the stride of matrix A is too small"},
    {-1015, "CLBlastInvalidLeadDimB", "the stride of matrix B is too small"},
    {-1014, "CLBlastInvalidLeadDimC", "the stride of matrix C is too small"},
    {-1013, "CLBlastInvalidIncrementX", "the step of vector X is zero"},
    {-1012, "CLBlastInvalidIncrementY", "the step of vector Y is zero"},
    {-1011, "CLBlastInsufficientMemoryA", "the buffer of A is too small"},
    {-1010, "CLBlastInsufficientMemoryB", "the buffer of B is too small"},
    {-1009, "CLBlastInsufficientMemoryC", "the buffer of C is too small"},
    {-1008, "CLBlastInsufficientMemoryX", "the buffer of X is too small"},
    {-1007, "CLBlastInsufficientMemoryY", "the buffer of Y is too small"},
    {-2050, "CLBlastInsufficientMemoryTemp", "the temporary buffer is too small"},
    {-2049, "CLBlastInvalidBatchCount", "the batch is empty"},
    {-2048, "CLBlastInvalidOverrideKernel", "tuning names an unknown kernel"},
    {-2047, "CLBlastMissingOverrideParameter", "tuning leaves a parameter out"},
    {-2046, "CLBlastInvalidLocalMemUsage", "its tuning needs more local memory than exists"},
    {-2045, "CLBlastNoHalfPrecision", "the driver does not offer cl_khr_fp16"},
    {-2044, "CLBlastNoDoublePrecision", "the driver does not offer cl_khr_fp64"},
    {-2043, "CLBlastInvalidVectorScalar", "a scalar is not a valid buffer"},
    {-2042, "CLBlastInsufficientMemoryScalar", "a scalar's buffer is too small"},
    {-2041, "CLBlastDatabaseError", "CLBlast has no parameters for the device"},
    {-2040, "CLBlastUnknownError", "CLBlast failed without a cause"},
    {-2039, "CLBlastUnexpectedError", "CLBlast caught an unexpected exception"},
};

const size_t status_code_count = COUNT_OF(status_codes);

const struct status_code *status_code_find(int value)
{
    for (size_t i = 0; i < status_code_count; i++)
        if (status_codes[i].value == value)
            return &status_codes[i];
    return NULL;
}
