#include <pthread.h>

typedef struct { double real; long whole; } Mixed;
typedef struct { long words[5]; } Large;
typedef struct { float x, y, z; } Floats;
typedef Mixed Combine(Mixed, Large, float, signed char, long, long, long, long, long, int);

Mixed relay(Mixed mixed, Large large, float f, signed char b, long c, long d, long e, long g, long h, int i, Combine *combine) {
    Mixed result = combine(mixed, large, f, b, c, d, e, g, h, i);
    result.whole++;
    return result;
}

Floats spread(float x) { return (Floats) {x, 2 * x, 3 * x}; }

void on_new_thread(void *(*run)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, run, (void *) 42);
    pthread_join(thread, 0);
}
