#include "cli/commands/bench_profile.h"

#include "cli/support/report.h"

struct gathering {
    json_t *kernels; /* slowest first; NULL once out of memory */
    double tokens;
    clinfer_kernel_time total;
};

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static json_t *time_json(const clinfer_kernel_time *time, double tokens)
{
    return json_pack("{s:I, s:f, s:f, s:f}", "launches", (json_int_t)time->launches,
                     "launches_per_token", (double)time->launches / tokens, "seconds_per_token",
                     time->seconds / tokens, "weight_bytes_per_token",
                     (double)time->weight_bytes / tokens);
}

static void add_kernel(void *user, const clinfer_kernel_time *kernel)
{
    struct gathering *gathering = user;
    gathering->total.launches += kernel->launches;
    gathering->total.weight_bytes += kernel->weight_bytes;
    gathering->total.seconds += kernel->seconds;
    size_t place = 0;
    while (number_at(json_array_get(gathering->kernels, place), "seconds_per_token") >
           kernel->seconds / gathering->tokens)
        place++;
    json_t *row = time_json(kernel, gathering->tokens);
    if (json_object_set_new(row, "name", json_from_text(kernel->name)) != 0 ||
        json_array_insert(gathering->kernels, place, row) != 0)
        json_append(&gathering->kernels, NULL);
    json_decref(row);
}

static json_t *ratio_json(double part, double whole)
{
    return part > 0 && whole > 0 ? json_real(part / whole) : json_null();
}

static bool add_shares(json_t *row, double total_seconds, double bandwidth)
{
    double seconds = number_at(row, "seconds_per_token");
    double bytes = number_at(row, "weight_bytes_per_token");
    return json_object_set_new(row, "time_share", ratio_json(seconds, total_seconds)) == 0 &&
           json_object_set_new(row, "bandwidth_share", ratio_json(bytes, seconds * bandwidth)) == 0;
}

static json_t *device_json(clinfer_engine *engine, size_t device, const struct gathering *gathering)
{
    double bandwidth = clinfer_tools_bandwidth(engine, device);
    double seconds = gathering->total.seconds / gathering->tokens;
    json_t *result = time_json(&gathering->total, gathering->tokens);
    json_t *more = json_pack("{s:o, s:o, s:O}", "device",
                             json_from_text(clinfer_tools_device_name(engine, device)), "bandwidth",
                             ratio_json(bandwidth, 1), "kernels", gathering->kernels);
    bool complete = add_shares(result, seconds, bandwidth) && json_object_update(result, more) == 0;
    for (size_t index = 0; index < json_array_size(gathering->kernels) && complete; index++)
        complete = add_shares(json_array_get(gathering->kernels, index), seconds, bandwidth);
    json_decref(more);
    if (complete)
        return result;
    json_decref(result);
    return NULL;
}

void profile_restart(clinfer_engine *engine)
{
    for (size_t device = 0; clinfer_tools_device_name(engine, device); device++)
        clinfer_tools_take_profile(engine, device, NULL, NULL);
}

int profile_add(json_t *profiles, const char *test, clinfer_engine *engine, size_t tokens)
{
    json_t *devices = json_array();
    for (size_t device = 0; clinfer_tools_device_name(engine, device); device++) {
        struct gathering gathering = {.kernels = json_array(), .tokens = (double)tokens};
        clinfer_tools_take_profile(engine, device, add_kernel, &gathering);
        if (gathering.total.launches > 0)
            json_append(&devices, device_json(engine, device, &gathering));
        json_decref(gathering.kernels);
    }
    if (devices && json_array_size(devices) == 0)
        report_note("%s ran on the CPU, and --profile times only OpenCL kernels", test);
    return json_object_set_new(profiles, test, devices) == 0 ? EXIT_DONE : report_no_memory();
}

static void print_share(const json_t *row, const char *key)
{
    if (number_at(row, key) > 0)
        printf("%10.1f%%", 100 * number_at(row, key));
    else
        printf("%11s", "-");
}

static void print_row(const char *name, const json_t *row)
{
    printf("  %-40s%11.2f", name, number_at(row, "seconds_per_token") * 1e6);
    print_share(row, "time_share");
    printf("%16.3f", number_at(row, "launches_per_token"));
    print_share(row, "bandwidth_share");
    putchar('\n');
}

void profile_print(const char *test, const char *unit, const json_t *profile)
{
    char time[32], launches[32];
    snprintf(time, sizeof time, "us/%s", unit);
    snprintf(launches, sizeof launches, "launches/%s", unit);
    for (size_t index = 0; index < json_array_size(profile); index++) {
        const json_t *device = json_array_get(profile, index);
        const json_t *kernels = json_object_get(device, "kernels");
        terminal_printf(stdout, "\n%s on %s", test,
                        json_string_value(json_object_get(device, "device")));
        if (number_at(device, "bandwidth") > 0)
            printf(", which copies %.1f GB/s", number_at(device, "bandwidth") / 1e9);
        printf("\n  %-40s%11s%11s%16s%11s\n", "kernel", time, "time", launches, "bandwidth");
        for (size_t place = 0; place < json_array_size(kernels); place++) {
            const json_t *kernel = json_array_get(kernels, place);
            print_row(json_string_value(json_object_get(kernel, "name")), kernel);
        }
        print_row("all kernels", device);
    }
}
