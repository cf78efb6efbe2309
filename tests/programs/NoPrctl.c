#include <errno.h>

/* Preloaded, it stands for a sandbox that refuses the call. */
int prctl(int option, ...) {
    errno = EPERM;
    return -1;
}
