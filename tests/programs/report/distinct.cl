/* 5,000 kernels, named as a framework's templates are, with the numbers from 10000 on. */
#define ONE(n) kernel void _ZN2at6native29vectorized_elementwise_kernelILi##n##EEEvPf(global float *out) {}
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)
#define FIVE_HUNDRED(n, a, b, c, d, e) HUNDRED(n##a) HUNDRED(n##b) HUNDRED(n##c) HUNDRED(n##d) HUNDRED(n##e)
#define THOUSAND(n) FIVE_HUNDRED(n, 0, 1, 2, 3, 4) FIVE_HUNDRED(n, 5, 6, 7, 8, 9)
THOUSAND(10) THOUSAND(11) THOUSAND(12) THOUSAND(13) THOUSAND(14)
