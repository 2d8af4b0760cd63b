#include "platform/dispatch.h"

#include "base/sizes.h"

#include <string.h>

struct entry {
    const char *name;
    size_t offset;
};

#define CALL(name)                                                                                 \
    {                                                                                              \
#name, offsetof(struct _cl_icd_dispatch, name)                                             \
    }

/* What clinfer calls. All are in OpenCL 1.0, so even the shortest table has a place for them. */
#define NEEDED(n, type, name, ...) CALL(name),
static const struct entry needed[] = {EACH_CALL(NEEDED, 0) CALL(clGetDeviceIDs),
                                      CALL(clGetPlatformInfo)};

/* CLBlast, or a program that shares our context, may call any of the rest through the loader.
 * Only Windows's are left out. */
static const struct entry others[] = {
    CALL(clCloneKernel),
    CALL(clCompileProgram),
    CALL(clCreateBufferWithProperties),
    CALL(clCreateCommandQueueWithProperties),
    CALL(clCreateContextFromType),
    CALL(clCreateEventFromEGLSyncKHR),
    CALL(clCreateEventFromGLsyncKHR),
    CALL(clCreateFromEGLImageKHR),
    CALL(clCreateFromGLBuffer),
    CALL(clCreateFromGLRenderbuffer),
    CALL(clCreateFromGLTexture),
    CALL(clCreateFromGLTexture2D),
    CALL(clCreateFromGLTexture3D),
    CALL(clCreateImage),
    CALL(clCreateImage2D),
    CALL(clCreateImage3D),
    CALL(clCreateImageWithProperties),
    CALL(clCreateKernelsInProgram),
    CALL(clCreatePipe),
    CALL(clCreateProgramWithBuiltInKernels),
    CALL(clCreateProgramWithIL),
    CALL(clCreateSampler),
    CALL(clCreateSamplerWithProperties),
    CALL(clCreateSubBuffer),
    CALL(clCreateSubDevices),
    CALL(clCreateSubDevicesEXT),
    CALL(clCreateUserEvent),
    CALL(clEnqueueAcquireEGLObjectsKHR),
    CALL(clEnqueueAcquireGLObjects),
    CALL(clEnqueueBarrier),
    CALL(clEnqueueBarrierWithWaitList),
    CALL(clEnqueueCopyBufferRect),
    CALL(clEnqueueCopyBufferToImage),
    CALL(clEnqueueCopyImage),
    CALL(clEnqueueCopyImageToBuffer),
    CALL(clEnqueueFillBuffer),
    CALL(clEnqueueFillImage),
    CALL(clEnqueueMapBuffer),
    CALL(clEnqueueMapImage),
    CALL(clEnqueueMarker),
    CALL(clEnqueueMarkerWithWaitList),
    CALL(clEnqueueMigrateMemObjects),
    CALL(clEnqueueNativeKernel),
    CALL(clEnqueueReadBufferRect),
    CALL(clEnqueueReadImage),
    CALL(clEnqueueReleaseEGLObjectsKHR),
    CALL(clEnqueueReleaseGLObjects),
    CALL(clEnqueueSVMFree),
    CALL(clEnqueueSVMMap),
    CALL(clEnqueueSVMMemFill),
    CALL(clEnqueueSVMMemcpy),
    CALL(clEnqueueSVMMigrateMem),
    CALL(clEnqueueSVMUnmap),
    CALL(clEnqueueTask),
    CALL(clEnqueueUnmapMemObject),
    CALL(clEnqueueWaitForEvents),
    CALL(clEnqueueWriteBufferRect),
    CALL(clEnqueueWriteImage),
    CALL(clGetContextInfo),
    CALL(clGetDeviceAndHostTimer),
    CALL(clGetEventInfo),
    CALL(clGetExtensionFunctionAddress),
    CALL(clGetExtensionFunctionAddressForPlatform),
    CALL(clGetGLContextInfoKHR),
    CALL(clGetGLObjectInfo),
    CALL(clGetGLTextureInfo),
    CALL(clGetHostTimer),
    CALL(clGetImageInfo),
    CALL(clGetKernelArgInfo),
    CALL(clGetKernelInfo),
    CALL(clGetKernelSubGroupInfo),
    CALL(clGetKernelSubGroupInfoKHR),
    CALL(clGetKernelWorkGroupInfo),
    CALL(clGetPipeInfo),
    CALL(clGetPlatformIDs),
    CALL(clGetSamplerInfo),
    CALL(clGetSupportedImageFormats),
    CALL(clLinkProgram),
    CALL(clReleaseDevice),
    CALL(clReleaseDeviceEXT),
    CALL(clReleaseSampler),
    CALL(clRetainCommandQueue),
    CALL(clRetainContext),
    CALL(clRetainDevice),
    CALL(clRetainDeviceEXT),
    CALL(clRetainEvent),
    CALL(clRetainKernel),
    CALL(clRetainSampler),
    CALL(clSVMAlloc),
    CALL(clSVMFree),
    CALL(clSetCommandQueueProperty),
    CALL(clSetContextDestructorCallback),
    CALL(clSetDefaultDeviceCommandQueue),
    CALL(clSetEventCallback),
    CALL(clSetKernelArgSVMPointer),
    CALL(clSetKernelExecInfo),
    CALL(clSetMemObjectDestructorCallback),
    CALL(clSetProgramReleaseCallback),
    CALL(clSetProgramSpecializationConstant),
    CALL(clSetUserEventStatus),
    CALL(clUnloadCompiler),
    CALL(clUnloadPlatformCompiler),
    CALL(clWaitForEvents),
};

static void fill(struct _cl_icd_dispatch *table, const struct entry *entries, size_t count,
                 cl_platform_id platform, find_platform_call find)
{
    for (size_t i = 0; i < count; i++) {
        void *address = find(platform, entries[i].name);
        memcpy((char *)table + entries[i].offset, &address, sizeof address);
    }
}

void dispatch_fill(struct _cl_icd_dispatch *table, cl_platform_id platform, find_platform_call find)
{
    fill(table, needed, COUNT_OF(needed), platform, find);
    fill(table, others, COUNT_OF(others), platform, find);
}

const char *dispatch_find_gap(const struct _cl_icd_dispatch *table)
{
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        void *address;
        memcpy(&address, (const char *)table + needed[i].offset, sizeof address);
        if (!address)
            return needed[i].name;
    }
    return NULL;
}
