#include "cli/support/device_flags.h"

#include "cli/support/report.h"

#include <string.h>
#include <strings.h>

/* Its field is the whole struct. Scripts for llama.cpp say -1, "all" or "auto" for no limit. */
static const char *option_layers(const struct option_row *row, const char *text, void *field)
{
    clinfer_device_options *options = field;
    options->limit_gpu_layers =
        strcmp(text, "-1") != 0 && strcasecmp(text, "all") != 0 && strcasecmp(text, "auto") != 0;
    unsigned count = 0;
    if (options->limit_gpu_layers && option_unsigned(row, text, &count))
        return "a number of layers, or all";
    options->gpu_layers = count;
    return NULL;
}

#define FIELD(member) OPTION_FIELD(clinfer_device_options, member)

const struct option_row device_rows[] = {
    {"--platform", "NAME",
     "auto, cpu, amd-app, rusticl, clover, nvidia, intel, pocl, an index or part of a name",
     FIELD(platform)},
    {"-dev --device", "NAME",
     "an index, part of a name, a PCI address or none; a list such as 0,1 or rusticl/580,nvidia/0 "
     "splits the model",
     FIELD(device)},
    {"-ts --tensor-split", "A,B", "each device's share of the layers", FIELD(tensor_split)},
    {"-ngl --gpu-layers --n-gpu-layers", "N", "layers on devices (default: all that fit)",
     .parse = option_layers},
    {"--memory-limit", "SIZE", "memory to use on each device, such as 4GiB", FIELD(memory_limit)},
    {"--kernels", "TIER", "auto, portable (fp32), dot (int8 products) or matrix (matrix units)",
     FIELD(kernels)},
    {"-t --threads", "N", "CPU threads (default -1: one for each core)",
     OPTION_PARSED_BY(clinfer_device_options, threads, option_count_or_none), .maximum = 1024},
    {"--policy", "FILE", "policy file (default: ~/.config/clinfer/policy.yaml)", FIELD(policy)},
    {"--no-cpu-fallback", NULL, "exit with status 3 instead of moving work to the CPU",
     FIELD(no_cpu_fallback)},
    {"-v --verbose", NULL, "log each decision", FIELD(verbose)},
    {0},
};

int device_flags_apply(clinfer_device_options *options)
{
    options->size = sizeof *options;
    options->log = report_log;
    report_set_verbose(options->verbose);
    return REPORT_CALL(clinfer_environment_apply, options);
}
