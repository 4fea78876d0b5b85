// Each kind of OpenMP offload operation, once. A test finds each construct by the name in its comment.

#include <omp.h>
#include <stdio.h>

enum { POINTS = 1 << 18, BYTES = POINTS * sizeof(double) };

static double points[POINTS];

int main(void) {
#pragma omp parallel num_threads(2)
    points[omp_get_thread_num()] = 1;

#pragma omp target enter data map(to : points) // enter
#pragma omp target teams distribute parallel for num_teams(7) // compute
    for (int i = 0; i < POINTS; i++) {
        points[i] += 1;
    }
#pragma omp target update from(points[:POINTS / 2]) // update
#pragma omp target nowait // later
    points[0] = 2;
#pragma omp taskwait
#pragma omp target exit data map(from : points) // exit

    void* buffer = omp_target_alloc(BYTES / 4, 0);
    omp_target_memcpy(buffer, points, BYTES / 4, 0, 0, 0, omp_get_initial_device());
    omp_target_free(buffer, 0);
    puts("done");
    return 0;
}
