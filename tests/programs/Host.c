/* A program that embeds a JVM, and has a handler of its own for SIGSEGV. */
#include <jni.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, 1); }

int main(int count, char **arguments) {
    JavaVM *vm, *other;
    JNIEnv *env;
    jsize created;
    JavaVMOption options[] = {{"-Djava.class.path=."}, {"-Xmx32m"}, {"-Dwho=host"}, {count > 1 ? arguments[1] : "-ea"}};
    JavaVMInitArgs how = {JNI_VERSION_1_8, 4, options, JNI_FALSE};
    signal(SIGSEGV, recover);
    JNI_GetCreatedJavaVMs(&other, 1, &created);
    int status = JNI_CreateJavaVM(&vm, (void **)&env, &how);
    printf("before %d, status %d\n", created, status);
    if (status != JNI_OK) return 1;
    JNI_GetCreatedJavaVMs(&other, 1, &created);
    printf("after %d, same %d\n", created, other == vm);
    void *unused;
    printf("again %d\n", JNI_CreateJavaVM(&other, &unused, &how));
    fflush(stdout);

    jclass guest = (*env)->FindClass(env, "Guest");
    printf("%d\n", (*env)->CallStaticIntMethod(env, guest, (*env)->GetStaticMethodID(env, guest, "work", "(I)I"), 200000));
    if (sigsetjmp(recovery, 1) == 0) *(volatile int *)8 = 1;
    puts("recovered");
    fflush(stdout);
    return (*vm)->DestroyJavaVM(vm);
}
