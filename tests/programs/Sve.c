#define _GNU_SOURCE
#include <dirent.h>
#include <jni.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int answer;

static int length(void) { return prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK; }

static void tell(int signal) { answer = length(); }

JNIEXPORT jint JNICALL Java_Sve_length(JNIEnv *env, jclass cls) { return length(); }

JNIEXPORT void JNICALL Java_Sve_change(JNIEnv *env, jclass cls, jint bytes) {
    if (bytes != 0) prctl(PR_SVE_SET_VL, bytes);
}

JNIEXPORT jint JNICALL Java_Sve_lengthOfAllThreads(JNIEnv *env, jclass cls) {
    struct sigaction action = {.sa_handler = tell, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    int common = length();
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        answer = 0;
        if (atoi(task->d_name) == 0 || syscall(SYS_tgkill, getpid(), atoi(task->d_name), SIGUSR1) != 0) continue;
        /* The emulator's own threads never answer. */
        for (int waits = 0; answer == 0 && waits < 500; waits++) usleep(1000);
        if (answer != 0 && answer != common) common = 0;
    }
    closedir(tasks);
    return common;
}
