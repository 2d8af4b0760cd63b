/* Runs a kernel of our own, or a C function where the driver cannot.
 * cc kernel.c $(pkg-config --cflags --libs clinfer) */
#include <clinfer/clinfer.h>

#include <stdio.h>

static const char source[] = "__kernel void scale(__global float *x, float factor)\n"
                             "{ x[get_global_id(0)] *= factor; }\n";

static void scale(void *user, const clinfer_launch *launch, void *const *arguments)
{
    float *x = arguments[0], factor = *(const float *)arguments[1];
    for (size_t i = 0; i < launch->global[0]; i++)
        x[i] *= factor;
    (void)user;
}

static void show(void *user, clinfer_log_level level, const char *message)
{
    fprintf(stderr, "%s%s\n", level == CLINFER_LOG_WARNING ? "warning: " : "", message);
    (void)user;
}

int main(void)
{
    float x[4] = {1, 2, 3, 4}, factor = 2.5F;
    clinfer_device_options devices = {.size = sizeof devices, .log = show};
    clinfer_kernel_options options = {
        .size = sizeof options, .source = source, .name = "scale", .fallback = scale};
    clinfer_argument arguments[2] = {[1] = {.value = &factor, .size = sizeof factor}};
    clinfer_launch launch = {
        .size = sizeof launch, .global = {4}, .arguments = arguments, .argument_count = 2};

    clinfer_compute *compute = NULL;
    clinfer_kernel *kernel = NULL;
    clinfer_error error;
    int failed = clinfer_environment_apply(&devices, &error) ||
                 clinfer_compute_create(&devices, &compute, &error) ||
                 clinfer_buffer_create(compute, sizeof x, x, &arguments[0].buffer, &error) ||
                 clinfer_kernel_create(compute, &options, &kernel, &error) ||
                 clinfer_kernel_run(kernel, &launch, &error) ||
                 clinfer_buffer_read(arguments[0].buffer, 0, x, sizeof x, &error);
    if (failed) {
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    } else {
        printf("%g %g %g %g\n", x[0], x[1], x[2], x[3]);
        printf("computed on %s\n", clinfer_compute_report(compute)->platform);
    }
    clinfer_kernel_free(kernel);
    clinfer_buffer_free(arguments[0].buffer);
    clinfer_compute_free(compute);
    return failed;
}
