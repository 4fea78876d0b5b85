/* 256 kernels with names as long as a framework's: LONG_NAME_00 to LONG_NAME_ff. */
#define JOIN_(one, other) one##other
#define JOIN(one, other) JOIN_(one, other)
#define PART a_name_that_is_as_long_as_those_of_a_frameworks_templates_
#define LONG_NAME JOIN(JOIN(PART, PART), JOIN(PART, PART))
#define ONE(number) kernel void JOIN(LONG_NAME, number)(global int *out) {}
#define FOUR(a, b, c, d, high) ONE(high##a) ONE(high##b) ONE(high##c) ONE(high##d)
#define SIXTEEN(high) FOUR(0, 1, 2, 3, high) FOUR(4, 5, 6, 7, high) FOUR(8, 9, a, b, high) FOUR(c, d, e, f, high)

SIXTEEN(0) SIXTEEN(1) SIXTEEN(2) SIXTEEN(3) SIXTEEN(4) SIXTEEN(5) SIXTEEN(6) SIXTEEN(7)
SIXTEEN(8) SIXTEEN(9) SIXTEEN(a) SIXTEEN(b) SIXTEEN(c) SIXTEEN(d) SIXTEEN(e) SIXTEEN(f)

kernel void from_module(global int *out) {}
