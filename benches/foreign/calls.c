#include <errno.h>

typedef struct { double x; long y; } pair;

void nothing(void) {}
double mix(int a, long b, double c, int d, float e, long f, int g, int h) { return a + b + c * e + d + f + g + h; }
int first(const int *values) { return values[0]; }
int failing(int code) { errno = code; return -1; }
pair swap(pair p) { return (pair){p.y, (long)p.x}; }

long repeat(int (*callback)(int), int times) {
    long sum = 0;
    for (int i = 0; i < times; i++) sum += callback(i);
    return sum;
}
