// A Jacobi iteration with OpenMP offload, in two target regions a step.
//
//   jacobi remapped   planted fault: each region copies both arrays to the GPU and back
//   jacobi fixed      the cure: a data region around the loop keeps them on the GPU

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { POINTS = 1 << 20, STEPS = 30 };

static double current_points[POINTS];
static double next_points[POINTS];

// Returns by how much the points changed.
static double relax(double* current, double* next) {
#pragma omp target teams distribute parallel for map(current[:POINTS], next[:POINTS])
    for (int i = 1; i < POINTS - 1; i++) {
        next[i] = (current[i - 1] + current[i + 1]) / 2;
    }

    double change = 0;
#pragma omp target teams distribute parallel for map(current[:POINTS], next[:POINTS]) reduction(+ : change)
    for (int i = 1; i < POINTS - 1; i++) {
        change += next[i] - current[i];
        current[i] = next[i];
    }
    return change;
}

int main(int argc, char** argv) {
    const char* mode = argc == 2 ? argv[1] : "";
    const bool is_fixed = strcmp(mode, "fixed") == 0;
    if (!is_fixed && strcmp(mode, "remapped") != 0) {
        fputs("usage: jacobi remapped|fixed\n", stderr);
        return 2;
    }

    double change = 0;
#pragma omp target data map(current_points, next_points) if (is_fixed)
    for (int step = 0; step < STEPS; step++) {
        change = relax(current_points, next_points);
    }
    printf("the last of %d steps changed the points by %g\n", STEPS, change);
    return 0;
}
