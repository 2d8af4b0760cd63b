/* Multiplies two matrices on the best device that works.
 * cc gemm.c $(pkg-config --cflags --libs clinfer) */
#include <clinfer/clinfer.h>

#include <stdio.h>

int main(void)
{
    const float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
    const float b[3][2] = {{7, 8}, {9, 10}, {11, 12}};
    float c[2][2];

    clinfer_compute *compute = NULL;
    clinfer_error error;
    int failed = clinfer_environment_apply(NULL, &error) ||
                 clinfer_compute_create(NULL, &compute, &error) ||
                 clinfer_sgemm(compute, CLINFER_ROW_MAJOR, CLINFER_NO_TRANSPOSE,
                               CLINFER_NO_TRANSPOSE, 2, 2, 3, 1, *a, 3, *b, 2, 0, *c, 2, &error);
    if (failed) {
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    } else {
        printf("%g %g\n%g %g\n", c[0][0], c[0][1], c[1][0], c[1][1]);
        printf("computed on %s\n", clinfer_compute_report(compute)->platform);
    }
    clinfer_compute_free(compute);
    return failed;
}
