#include "cli/commands/bench_profile.h"

#include "cli/support/report.h"

int profile_add(json_t *profiles, const char *test, json_t *devices)
{
    if (devices && json_array_size(devices) == 0)
        report_note("%s ran on the CPU, and --profile times only OpenCL kernels", test);
    return json_object_set_new(profiles, test, devices) == 0 ? EXIT_DONE : report_no_memory();
}

static void print_share(const json_t *row, const char *key)
{
    if (json_number_at(row, key) > 0)
        printf("%10.1f%%", 100 * json_number_at(row, key));
    else
        printf("%11s", "-");
}

static void print_row(const char *name, const json_t *row)
{
    printf("  %-40s%11.2f", name, json_number_at(row, "seconds_per_token") * 1e6);
    print_share(row, "time_share");
    printf("%16.3f", json_number_at(row, "launches_per_token"));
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
        terminal_printf(stdout, "\n%s on %s", test, json_text_at(device, "device"));
        if (json_number_at(device, "bandwidth") > 0)
            printf(", which copies %.1f GB/s", json_number_at(device, "bandwidth") / 1e9);
        printf("\n  %-40s%11s%11s%16s%11s\n", "kernel", time, "time", launches, "bandwidth");
        for (size_t place = 0; place < json_array_size(kernels); place++) {
            const json_t *kernel = json_array_get(kernels, place);
            print_row(json_text_at(kernel, "name"), kernel);
        }
        print_row("all kernels", device);
    }
}
