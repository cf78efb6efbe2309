#define _GNU_SOURCE
#include <dirent.h>
#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int answer;

static int length(void) { return prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK; }

static void tell(int signal) { answer = length(); }

JNIEXPORT jint JNICALL Java_Sve_length(JNIEnv *env, jclass cls) { return length(); }

/* With a callback, the length is changed only around that. */
void change(int bytes, void (*callback)(void)) {
    int before = length();
    if (bytes != 0) prctl(PR_SVE_SET_VL, bytes);
    if (callback == NULL) return;
    callback();
    prctl(PR_SVE_SET_VL, before);
}

JNIEXPORT void JNICALL Java_Sve_change(JNIEnv *env, jclass cls, jint bytes) { change(bytes, NULL); }

static JavaVM *vm;
static jclass sve;
static jmethodID reached;

JNIEXPORT jint JNI_OnLoad(JavaVM *own, void *reserved) {
    JNIEnv *env;
    vm = own;
    (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8);
    sve = (*env)->NewGlobalRef(env, (*env)->FindClass(env, "Sve"));
    reached = (*env)->GetStaticMethodID(env, sve, "reached", "()V");
    return JNI_VERSION_1_8;
}

static void call_java(void) {
    JNIEnv *env;
    (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8);
    (*env)->CallStaticVoidMethod(env, sve, reached);
}

JNIEXPORT void JNICALL Java_Sve_changeAndCall(JNIEnv *env, jclass cls, jint bytes) { change(bytes, call_java); }

static void *attached(void *bytes) {
    void *env;
    change(16, NULL);
    (*vm)->AttachCurrentThread(vm, &env, NULL);
    answer = length();
    change(*(jint *)bytes, call_java);
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

JNIEXPORT jint JNICALL Java_Sve_attach(JNIEnv *env, jclass cls, jint bytes) {
    pthread_t thread;
    pthread_create(&thread, NULL, attached, &bytes);
    pthread_join(thread, NULL);
    return answer;
}

JNIEXPORT void JNICALL Java_Sve_wipe(JNIEnv *env, jclass cls) {
    __asm__ volatile(".arch_extension sve\n"
                     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pfalse p\\n\\().b\n dup z\\n\\().b, #85\n .endr\n"
                     ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n dup z\\n\\().b, #85\n .endr"
                     ::: "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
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
