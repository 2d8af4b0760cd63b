/* clinfer-probe: does for libclinfer whatever an OpenCL driver might not survive. */
#include "backend/opencl/custom.h"
#include "backend/opencl/opencl.h"
#include "backend/opencl/trial/gauge.h"
#include "backend/opencl/tune/timing.h"
#include "doctor/gather.h"
#include "platform/protocol.h"
#include "platform/selftest.h"
#include "probe/speed_job.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct probe_job jobs[] = {
    {SELFTEST_JOB, selftest_job},           {OPENCL_TRIAL_JOB, opencl_trial_job},
    {OPENCL_TIMING_JOB, opencl_timing_job}, {OPENCL_CUSTOM_JOB, opencl_custom_job},
    {JOINT_START_JOB, joint_start_job},     {SPEED_JOB, speed_job},
    {OPENCL_GAUGE_JOB, opencl_gauge_job},
};

int main(int count, char **arguments)
{
    if (count != 2 || strcmp(arguments[1], PROBE_GREETING) != 0) {
        fputs("error: clinfer-probe is only for libclinfer " PACKAGE_VERSION " to start\n", stderr);
        return 2;
    }
    /* A driver's last words must be out before it aborts. */
    setvbuf(stdout, NULL, _IONBF, 0);
    /* Without exit handlers, in which drivers crash and hang too. */
    _exit(probe_serve(jobs, COUNT_OF(jobs)));
}
