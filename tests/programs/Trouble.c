#include <jni.h>
#include <signal.h>

static int *volatile nowhere;

JNIEXPORT void JNICALL Java_Trouble_crash(JNIEnv *env, jclass cls) { *nowhere = 1; }

JNIEXPORT void JNICALL Java_Trouble_raise(JNIEnv *env, jclass cls, jint signal) { raise(signal); }

JNIEXPORT jint JNICALL Java_Trouble_recurse(JNIEnv *env, jclass cls, jint depth) {
    volatile jint kept = depth;
    return depth < 0 ? 0 : Java_Trouble_recurse(env, cls, depth + 1) + kept;
}
